//! The execution graph: what a plan compiles to. It holds no path of any machine.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{Case, CaseId, InputName, LaunchId, Question, StoredPins, TuningRole};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Graph {
    pub format: u32,
    pub campaign: Option<String>,
    /// Seeds the order of launches, the prompts and the arrival times.
    pub seed: u64,
    /// The platform that it was compiled for, in conda's spelling, such as `linux-64`.
    pub platform: String,
    pub notes: Vec<String>,
    pub pins: StoredPins,
    /// The inputs without a pin. A run's graph may have some, but only if none of the run's cases needs them.
    pub unpinned: Vec<Unpinned>,
    pub cases: Vec<Case>,
    /// What the phases ask that have no fixed list of launches.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub questions: Vec<Question>,
    /// The steps, in the order of execution.
    pub steps: Vec<GraphStep>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Unpinned {
    pub item: InputName,
    /// How the plan declares the input. This stands for its pin in digests until there is one.
    pub declared: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct GraphStep {
    #[serde(flatten)]
    pub action: StepAction,
    /// The positions of the earlier steps that this one depends on.
    pub needs: SmallVec<[usize; 2]>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "step", rename_all = "kebab-case")]
pub enum StepAction {
    /// Downloads an input.
    Fetch { item: InputName },
    /// Makes a model from another.
    Derive { item: InputName },
    /// Checks an input against its pin.
    Integrity { item: InputName },
    /// Chooses the settings of a `best-of` case, from the measurements that this step needs.
    Select { case: CaseId },
    /// Starts a fresh engine process.
    Launch { launch: LaunchId, block: u32 },
    /// Measures a case on the launch that was started last.
    Measure { case: CaseId },
    /// Launches and measures the cases of a phase until its question is answered, or its budget ends.
    Ask { phase: String },
}

impl Graph {
    /// Returns what a phase asks, or `None` if it has a fixed list of launches.
    pub fn question(&self, phase: &str) -> Option<&Question> {
        self.questions.iter().find(|question| question.phase == phase)
    }

    /// Lists the cases without those that a tuning has added during a run.
    pub fn compiled_cases(&self) -> impl Iterator<Item = &Case> {
        self.cases.iter().filter(|case| matches!(case.key.tuning, None | Some(TuningRole::Baseline)))
    }

    /// Returns every input that a run checks against its pin. A derived model comes after what it is made from.
    pub fn inputs(&self) -> impl Iterator<Item = &InputName> {
        self.steps.iter().filter_map(|step| match &step.action {
            StepAction::Integrity { item } => Some(item),
            _ => None,
        })
    }
}

//! Values that a child gets and a run must never hold.

use std::collections::BTreeMap;

use crate::domain::{Error, Result};
use crate::graph::Config;

pub struct Secrets(BTreeMap<String, String>);

impl Secrets {
    pub fn read<'a>(configs: impl IntoIterator<Item = &'a Config>) -> Result<Self> {
        let read = |name: &String| match std::env::var(name) {
            Ok(value) => Ok((name.clone(), value)),
            Err(_) => Err(Error::invalid(format!("the plan needs the secret {name}, which is not set"))
                .help(format!("export {name} before running"))),
        };
        configs.into_iter().flat_map(|config| &config.secret_env).map(read).collect::<Result<_>>().map(Self)
    }

    pub fn values<'a>(&'a self, names: &'a [String]) -> impl Iterator<Item = (String, String)> + 'a {
        names.iter().filter_map(|name| Some((name.clone(), self.0.get(name)?.clone())))
    }

    pub fn scrub(&self, text: &str) -> String {
        let mut secrets: Vec<_> = self.0.iter().filter(|(_, value)| !value.is_empty()).collect();
        // Longest first, since one may hold another.
        secrets.sort_by_key(|(_, value)| std::cmp::Reverse(value.len()));
        secrets
            .into_iter()
            .fold(text.to_owned(), |text, (name, value)| text.replace(value, &format!("[secret {name}]")))
    }
}

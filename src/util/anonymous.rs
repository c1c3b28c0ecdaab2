//! Taking an author's home folder, user name and host name out of text.

use std::path::Path;

const HOME_PLACEHOLDER: &str = "~";
const USER_PLACEHOLDER: &str = "[user]";
pub const HOST_PLACEHOLDER: &str = "[host]";

/// What tells who made a run, and where.
#[derive(Debug, Clone, Default)]
pub struct Identity {
    /// The home folder as it is spelt, and as it is without links. The longest comes first.
    homes: Vec<String>,
    /// The names, each with its placeholder. The longest comes first, since it may hold another.
    names: Vec<(String, &'static str)>,
}

impl Identity {
    /// The identity of whoever runs this process on the named host.
    pub fn current(host_name: &str) -> Self {
        let mut homes = Vec::from_iter(std::env::home_dir());
        homes.extend(homes.first().and_then(|home| home.canonicalize().ok()));
        let account = nix::unistd::User::from_uid(nix::unistd::getuid()).ok().flatten();
        let mut users = Vec::from_iter(account.map(|account| account.name));
        users.extend(["USER", "LOGNAME"].iter().filter_map(|variable| std::env::var(variable).ok()));
        Self::new(homes.iter().map(Path::new), users, host_name)
    }

    fn new<'a>(homes: impl Iterator<Item = &'a Path>, users: Vec<String>, host_name: &str) -> Self {
        let mut homes: Vec<String> =
            homes.filter_map(Path::to_str).map(|home| home.trim_end_matches('/').to_owned()).collect();
        homes.retain(|home| !home.is_empty());
        homes.sort_by_key(|home| std::cmp::Reverse(home.len()));

        let mut names: Vec<_> = users.into_iter().map(|user| (user, USER_PLACEHOLDER)).collect();
        let without_domain = host_name.split('.').next().unwrap_or_default();
        names.extend([host_name, without_domain].map(|host| (host.to_owned(), HOST_PLACEHOLDER)));
        // These names tell nothing, and two of them are in the placeholders.
        names.retain(|(name, _)| !["", "localhost", "user", "host"].contains(&name.as_str()));
        names.sort_by_key(|(name, _)| std::cmp::Reverse(name.len()));
        Self { homes, names }
    }

    /// Writes `~` for the home folder, wherever a path begins with it.
    pub fn hide_home(&self, text: &str) -> String {
        let is_in_file_name = |character: char| character.is_alphanumeric() || "_-.".contains(character);
        let mut hidden = text.to_owned();
        for home in &self.homes {
            hidden = replace_words(&hidden, home, HOME_PLACEHOLDER, is_in_file_name);
        }
        hidden
    }

    /// Does as `hide_home`, and replaces each name wherever no letter or digit touches it.
    pub fn hide(&self, text: &str) -> String {
        let mut hidden = self.hide_home(text);
        for (name, placeholder) in &self.names {
            hidden = replace_words(&hidden, name, placeholder, char::is_alphanumeric);
        }
        hidden
    }

    pub fn is_in(&self, text: &str) -> bool {
        self.hide(text) != text
    }
}

/// Whether a name was taken out of the text. That can change how a log reads, which a home folder cannot.
pub fn has_name_placeholder(text: &str) -> bool {
    text.contains(USER_PLACEHOLDER) || text.contains(HOST_PLACEHOLDER)
}

/// Replaces `word` wherever the characters on both sides of it do not continue it.
fn replace_words(text: &str, word: &str, replacement: &str, continues: impl Fn(char) -> bool) -> String {
    let mut replaced = String::with_capacity(text.len());
    let mut done = 0;
    for (start, _) in text.match_indices(word) {
        let end = start + word.len();
        if !text[..start].ends_with(&continues) && !text[end..].starts_with(&continues) {
            replaced += &text[done..start];
            replaced += replacement;
            done = end;
        }
    }
    replaced + &text[done..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whole_paths_and_names_are_hidden_and_longer_words_stay() {
        let identity = Identity::new([Path::new("/home/ann/")].into_iter(), vec!["ann".to_owned()], "gpu7.lab.test");
        let text = "/home/ann/m.gguf:/home/anna /scratch/ann_runs ann@gpu7.lab.test gpu7 gpu70 planned";
        let hidden = "~/m.gguf:/home/anna /scratch/[user]_runs [user]@[host] [host] gpu70 planned";
        assert_eq!(identity.hide(text), hidden);
        assert!(identity.is_in(text) && !identity.is_in(hidden));
    }
}

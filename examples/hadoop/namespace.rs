//! The tree of directories that `namenode` serves.

use std::collections::BTreeMap;
use std::ops::Bound::Excluded;
use std::time::SystemTime;

use crate::protocol::{FileType, FsError, Permission, Status};

const MAX_DIRECTORIES: usize = 100_000;
/// A NameNode's limits, in bytes.
const MAX_PATH: usize = 8000;
const MAX_NAME: usize = 255;

/// A directory's parent and name.
type Place = (u64, Vec<u8>);
const ROOT: Place = (0, Vec::new());

/// It is flat, so that no depth of directories can overflow a stack.
pub(crate) struct Namespace {
    directories: BTreeMap<Place, Directory>,
    last_id: u64,
}

struct Directory {
    id: u64,
    status: Status,
}

impl Namespace {
    pub(crate) fn new() -> Self {
        let mut namespace = Self { directories: BTreeMap::new(), last_id: 0 };
        namespace.insert(ROOT, "hdfs", 0o777);
        namespace
    }

    pub(crate) fn status(&self, path: &str) -> Result<Option<Status>, FsError> {
        Ok(self.find(&names(path)?).map(|(_, found)| Status { name: Vec::new(), ..found.status.clone() }))
    }

    /// The entries of `path` whose names come after `after`, or `None` if there is no such path.
    pub(crate) fn list(
        &self,
        path: &str,
        after: &[u8],
    ) -> Result<Option<impl Iterator<Item = &Status>>, FsError> {
        let entries = self.find(&names(path)?).map(|(_, found)| self.children(found.id, after.into()));
        Ok(entries.map(|entries| entries.map(|(_, child)| &child.status)))
    }

    pub(crate) fn make(&mut self, path: &str, owner: &str, mode: u32, parents: bool) -> Result<(), FsError> {
        let names = names(path)?;
        let mut parent = self.directories[&ROOT].id;
        for (depth, &name) in names.iter().enumerate() {
            let (place, missing) = ((parent, name.into()), names.len() - depth);
            parent = match self.directories.get(&place) {
                Some(found) => found.id,
                None if missing > 1 && !parents => return Err(no_parent(path)),
                None if self.directories.len() + missing > MAX_DIRECTORIES => {
                    return Err(FsError::Full(format!("the limit is {MAX_DIRECTORIES} directories")));
                }
                None => self.insert(place, owner, mode),
            };
        }
        Ok(())
    }

    /// Gives whether there was anything to remove. The root stays.
    pub(crate) fn remove(&mut self, path: &str, recursive: bool) -> Result<bool, FsError> {
        let Some((place, found)) = self.find(&names(path)?).filter(|(place, _)| *place != ROOT) else {
            return Ok(false);
        };
        if !recursive && self.children(found.id, Vec::new()).next().is_some() {
            return Err(FsError::NotEmpty(path.into()));
        }
        let mut doomed = vec![place];
        while let Some(removed) = doomed.pop().and_then(|place| self.directories.remove(&place)) {
            doomed.extend(self.children(removed.id, Vec::new()).map(|(place, _)| place.clone()));
        }
        Ok(true)
    }

    pub(crate) fn rename(&mut self, from: &str, to: &str, overwrite: bool) -> Result<(), FsError> {
        let (source, target) = (names(from)?, names(to)?);
        let (old, _) = self.find(&source).ok_or_else(|| FsError::NotFound(from.into()))?;
        let (&name, parent) = match target.split_last() {
            Some(_) if source != target && target.starts_with(&source) => {
                return Err(FsError::InvalidPath(format!("{to} is inside {from}")));
            }
            Some(split) if source != target && (overwrite || self.find(&target).is_none()) => split,
            _ => return Err(FsError::Exists(to.into())),
        };
        let new = (self.find(parent).ok_or_else(|| no_parent(to))?.1.id, name.to_vec());
        self.remove(to, false)?;
        let mut moved = self.directories.remove(&old).expect("it was found above");
        moved.status.name = name.into();
        self.directories.insert(new, moved);
        Ok(())
    }

    fn find(&self, names: &[&[u8]]) -> Option<(Place, &Directory)> {
        names.iter().try_fold((ROOT, &self.directories[&ROOT]), |(_, parent), &name| {
            let place = (parent.id, name.into());
            self.directories.get(&place).map(|found| (place, found))
        })
    }

    fn children(&self, id: u64, after: Vec<u8>) -> impl Iterator<Item = (&Place, &Directory)> {
        self.directories.range((Excluded((id, after)), Excluded((id + 1, Vec::new()))))
    }

    fn insert(&mut self, place: Place, owner: &str, mode: u32) -> u64 {
        let status = Status {
            file_type: FileType::Directory.into(),
            name: place.1.clone(),
            permission: Permission { mode: mode & 0o1777 },
            owner: owner.into(),
            group: "supergroup".into(),
            modified: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64,
            ..Status::default()
        };
        self.last_id += 1;
        self.directories.insert(place, Directory { id: self.last_id, status });
        self.last_id
    }
}

fn names(path: &str) -> Result<Vec<&[u8]>, FsError> {
    if path.len() > MAX_PATH {
        return Err(FsError::InvalidPath(format!("a path has at most {MAX_PATH} bytes")));
    }
    let names = path.split('/').filter(|name| !name.is_empty());
    let cause = match () {
        _ if !path.starts_with('/') => "is not absolute",
        _ if names.clone().any(|name| name == "." || name == "..") => "holds . or ..",
        _ if names.clone().any(|name| name.len() > MAX_NAME) => "holds too long a name",
        _ => return Ok(names.map(str::as_bytes).collect()),
    };
    Err(FsError::InvalidPath(format!("{path} {cause}")))
}

fn no_parent(path: &str) -> FsError {
    FsError::NotFound(format!("the parent of {path} does not exist"))
}

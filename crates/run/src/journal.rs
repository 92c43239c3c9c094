//! Keeps a run's records in memory and, for `--out`, in a file that is complete at every moment.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use ringmedic_model::runs::{Record, Run};

use crate::{Error, protocol};

const FILE: &str = "bench.jsonl";

#[derive(Default)]
pub struct Journal {
    run: Run,
    file: Option<File>,
    problem: Option<String>,
}

impl Journal {
    /// Refuses a folder that holds an earlier run, whose evidence may be wanted.
    pub fn in_folder(folder: &Path) -> Result<Self, Error> {
        let path = folder.join(FILE);
        let shown = path.display().to_string();
        let file = fs::create_dir_all(folder).and_then(|()| File::create_new(&path));
        let file = file.map_err(|error| match error.kind() {
            io::ErrorKind::AlreadyExists if path.exists() => {
                Error::Usage(format!("{shown} holds an earlier run; give --out another folder"))
            }
            _ => Error::Usage(format!("cannot create {shown}: {error}")),
        })?;
        let run = Run { file: Some(shown.into()), ..Run::default() };
        Ok(Self { run, file: Some(file), problem: None })
    }

    /// A full disk costs the file, but not the run or its findings.
    pub(crate) fn write(&mut self, record: Record) {
        if let Some(Err(error)) = self.file.as_ref().map(|file| protocol::write_line(file, &record))
        {
            let name = self.run.file.take().unwrap_or_default();
            (self.file, self.problem) = (None, Some(format!("cannot write {name}: {error}")));
        }
        if let Err(why) = self.run.add(record) {
            self.problem = Some(why.to_owned());
        }
    }

    /// The run, and why it is not all on record.
    pub(crate) fn close(self) -> (Run, Option<String>) {
        (self.run, self.problem)
    }
}

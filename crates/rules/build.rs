//! Embeds every file under `signatures/`, so that adding a rule needs no change to the code.

use std::error::Error;
use std::fmt::Write;
use std::path::PathBuf;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=signatures");
    let mut files = Vec::new();
    for family in fs::read_dir("signatures")? {
        for file in fs::read_dir(family?.path())? {
            files.push(file?.path());
        }
    }
    files.sort();
    let mut list = String::from("&[");
    for file in files.iter().filter(|file| file.extension().is_some_and(|ending| ending == "toml"))
    {
        writeln!(
            list,
            r#"({file:?}, include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/", {file:?}))),"#
        )?;
    }
    Ok(fs::write(PathBuf::from(env::var("OUT_DIR")?).join("signatures.rs"), list + "]")?)
}

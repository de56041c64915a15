//! The output file. An earlier recording is moved aside only once the program has really started.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use dwell_profile::Profile;
use tempfile::TempPath;

/// An output that is known to be writable, and has not replaced anything yet.
pub struct Pending {
    file: File,
    /// Where it is and where it belongs. A device or pipe is written in place.
    rename: Option<(TempPath, PathBuf)>,
}

impl Pending {
    /// Checks that `path` can be written, and opens a file that will take its place.
    pub fn create(path: &Path) -> io::Result<Self> {
        if path.metadata().is_ok_and(|existing| !existing.is_file()) {
            let file = File::options().write(true).open(path)?;
            return Ok(Self { file, rename: None });
        }
        let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        if path.exists() {
            nix::unistd::access(&path, nix::unistd::AccessFlags::W_OK)?;
        }
        let folder = path
            .parent()
            .filter(|_| !path.as_os_str().as_encoded_bytes().ends_with(b"/"))
            .ok_or(io::ErrorKind::IsADirectory)?;
        let mut builder = tempfile::Builder::new();
        let temporary =
            builder.prefix(".dwell-").permissions(Permissions::from_mode(0o666)).tempfile_in(folder);
        // The library's message names the temporary file, which would only confuse.
        let (file, temporary) = temporary.map_err(|error| io::Error::from(error.kind()))?.into_parts();
        Ok(Self { file, rename: Some((temporary, path)) })
    }

    /// Another handle to the file.
    pub fn writer(&self) -> io::Result<impl Write + Send + use<>> {
        self.file.try_clone()
    }

    /// Gives the file its name, and the file that had the name `.old` after it.
    pub fn commit(self) -> io::Result<()> {
        if let Some((_, path)) = self.rename.as_ref().filter(|(_, path)| path.exists()) {
            fs::rename(path, path.with_added_extension("old"))?;
        }
        self.replace()
    }

    /// Gives the file its name, in place of an earlier version of the same recording.
    pub fn replace(self) -> io::Result<()> {
        self.rename.map_or(Ok(()), |(temporary, path)| Ok(temporary.persist(path)?))
    }
}

/// An output that is written whole, again and again. A reader sees one version or the next, and a failed
/// attempt leaves the one before.
pub struct Rewriter {
    /// A pipe or device, which stays open for its one version.
    stream: Option<Pending>,
    /// The file, unless it is a pipe or device.
    path: Option<PathBuf>,
    /// No version has been saved, so an earlier recording is still in place.
    is_first: bool,
}

impl Rewriter {
    /// Checks that `path` can be written, and that there is room.
    pub fn create(path: &Path) -> io::Result<Self> {
        let pending = Pending::create(path)?;
        let path = pending.rename.as_ref().map(|(_, path)| path.clone());
        if path.is_some() {
            dwell_profile::file::write(&Profile::default(), &pending.file)?;
        }
        Ok(Self { stream: path.is_none().then_some(pending), path, is_first: true })
    }

    /// Whether it takes more than one version.
    pub fn can_be_rewritten(&self) -> bool {
        self.path.is_some()
    }

    /// Writes a version.
    pub fn save(&mut self, profile: &Profile) -> io::Result<()> {
        let pending = match &self.path {
            Some(path) => Pending::create(path)?,
            None => self.stream.take().ok_or(io::ErrorKind::NotSeekable)?,
        };
        write(profile, &pending.file)?;
        if self.is_first { pending.commit() } else { pending.replace() }?;
        self.is_first = false;
        Ok(())
    }

    /// Writes the last version. If that fails, it goes to the temporary folder, and the error says where.
    pub fn finish(&mut self, profile: &Profile) -> io::Result<()> {
        let rescue = || {
            let file = tempfile::Builder::new().prefix("dwell-").suffix(".dwell").tempfile().ok()?;
            write(profile, file.as_file()).ok()?;
            file.into_temp_path().keep().ok()
        };
        self.save(profile).map_err(|error| match rescue() {
            Some(path) => io::Error::other(format!("{error}; the profile is in {} instead", path.display())),
            None => error,
        })
    }
}

fn write(profile: &Profile, file: &File) -> io::Result<()> {
    let mut output = BufWriter::new(file);
    dwell_profile::file::write(profile, &mut output)?;
    output.flush()
}

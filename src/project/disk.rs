//! Reading whole files up to a size limit, replacing them atomically, and deleting folders.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::Path;

use anyhow::Context;
use sha2::{Digest, Sha256};
use xattr::FileExt;

use crate::util::text;

/// The largest file that tools read or edit.
pub const MAX_FILE: u64 = 20 << 20;

/// The content of a regular file, or `None` if nothing is there.
pub fn read_file(path: &Path) -> io::Result<Option<Vec<u8>>> {
    // Without `O_NONBLOCK`, opening a FIFO waits for a writer.
    let file = match File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        opened => opened?,
    };
    let metadata = file.metadata()?;
    if metadata.is_dir() {
        return Err(io::Error::new(ErrorKind::IsADirectory, "it is a folder"));
    }
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    if metadata.len() > MAX_FILE {
        let (size, limit) = (text::bytes(metadata.len()), text::bytes(MAX_FILE));
        let message = format!("it is {size}, over the limit of {limit}");
        return Err(io::Error::new(ErrorKind::FileTooLarge, message));
    }
    let mut content = Vec::with_capacity(metadata.len() as usize);
    file.take(2 * MAX_FILE).read_to_end(&mut content)?;
    Ok(Some(content))
}

/// Replaces a file so that a crash leaves either the old content or the new.
///
/// An existing file keeps its mode, owner and extended attributes. A new file follows the umask,
/// and its missing parent folders are created.
pub fn write_file(path: &Path, content: &[u8]) -> io::Result<()> {
    let folder = path.parent().ok_or(ErrorKind::IsADirectory)?;
    let existing = path.metadata().ok();
    if existing.is_some() {
        // A rename would replace even a read-only file, so check first that the file is writable.
        File::options().write(true).open(path)?;
    }
    fs::create_dir_all(folder)?;
    let mode = existing.as_ref().map_or(0o666, |old| old.mode() & 0o777);
    let (mut builder, prefix) = (tempfile::Builder::new(), temp_prefix(path));
    builder.prefix(&prefix).permissions(Permissions::from_mode(mode));
    let mut file = builder.tempfile_in(folder)?;
    file.write_all(content)?;
    if let Some(old) = existing {
        // Only root may give a file to another user, so a failure here is ignored.
        _ = fchown(file.as_file(), Some(old.uid()), Some(old.gid()));
        copy_attributes(path, file.as_file())?;
        file.as_file().set_permissions(old.permissions())?;
    }
    file.as_file().sync_data()?;
    file.persist(path)?;
    Ok(())
}

/// Gives `to` the extended attributes of the file at `from`, its access control list among them.
pub fn copy_attributes(from: &Path, to: &File) -> io::Result<()> {
    // Listing fails on a file system without extended attributes, where there is nothing to copy.
    for name in xattr::list(from).into_iter().flatten() {
        let copied = xattr::get(from, &name)?.map_or(Ok(()), |value| to.set_xattr(&name, &value));
        // The system sets these attributes itself and may refuse a copy, which is not an error.
        if !["security.", "com.apple."].iter().any(|it| name.as_bytes().starts_with(it.as_bytes()))
        {
            copied?;
        }
    }
    Ok(())
}

/// Removes the temporary files that [`write_file`] left beside `path` if its process was killed.
pub fn remove_unfinished(path: &Path) {
    let prefix = temp_prefix(path);
    for entry in path.parent().into_iter().flat_map(fs::read_dir).flatten().flatten() {
        if entry.file_name().as_bytes().starts_with(prefix.as_bytes()) {
            _ = fs::remove_file(entry.path());
        }
    }
}

/// Deletes a folder that may be missing, or may hold read-only folders as Go's module cache does.
pub fn delete_folder(folder: &Path) -> anyhow::Result<()> {
    let deleted = fs::remove_dir_all(folder).or_else(|error| match error.kind() {
        ErrorKind::NotFound => Ok(()),
        _ => {
            let entries =
                ignore::WalkBuilder::new(folder).standard_filters(false).build().flatten();
            for entry in entries.filter(|entry| entry.file_type().is_some_and(|kind| kind.is_dir()))
            {
                _ = fs::set_permissions(entry.path(), Permissions::from_mode(0o700));
            }
            fs::remove_dir_all(folder)
        }
    });
    deleted.with_context(|| format!("cannot delete {}", folder.display()))
}

fn temp_prefix(path: &Path) -> String {
    format!(".belay-{:.8x}-", Sha256::digest(path.file_name().unwrap_or_default().as_bytes()))
}

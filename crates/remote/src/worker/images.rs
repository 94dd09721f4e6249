//! The kernel images that one client has sent, kept on disk under their SHA-256.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::time::SystemTime;

use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

/// Where a server keeps kernel images.
#[derive(Clone, Debug)]
pub struct ImageCache {
    /// Each client gets a folder within it.
    pub folder: PathBuf,
    /// For each client. The images that were used longest ago make room.
    pub max_bytes: u64,
}

impl ImageCache {
    /// With one cache for all, a client could learn from the time of a load what others have run.
    pub(super) fn of_client(self, client: &str) -> Self {
        Self { folder: self.folder.join(hex::encode(Sha256::digest(client))), ..self }
    }

    /// A file that has been damaged counts as missing.
    pub(super) fn find(&self, digest: &[u8; 32]) -> Option<Vec<u8>> {
        let path = self.folder.join(hex::encode(digest));
        let image = fs::read(&path).ok().filter(|image| Sha256::digest(image)[..] == *digest)?;
        // If this fails, the image is only dropped sooner.
        let _ = File::open(path).and_then(|file| file.set_modified(SystemTime::now()));
        Some(image)
    }

    pub(super) fn keep(&self, image: &[u8]) -> io::Result<()> {
        let Some(room) = self.max_bytes.checked_sub(image.len() as u64) else { return Ok(()) };
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        self.shrink_to(room)?;
        let mut file = NamedTempFile::new_in(&self.folder)?;
        file.write_all(image)?;
        file.persist(self.folder.join(hex::encode(Sha256::digest(image))))?;
        Ok(())
    }

    /// Another worker of the same client may be removing files too.
    fn shrink_to(&self, max_bytes: u64) -> io::Result<()> {
        let describe = |entry: io::Result<fs::DirEntry>| {
            let (entry, facts) =
                entry.and_then(|entry| Ok((entry.path(), entry.metadata()?))).ok()?;
            Some((facts.modified().ok()?, facts.len(), entry))
        };
        let mut files = Vec::from_iter(fs::read_dir(&self.folder)?.filter_map(describe));
        files.sort();
        let mut kept_bytes = 0;
        for (_, bytes, path) in files.into_iter().rev() {
            kept_bytes += bytes;
            if kept_bytes > max_bytes {
                let _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn digest(image: &[u8]) -> [u8; 32] {
        Sha256::digest(image).into()
    }

    #[test]
    fn the_image_that_was_used_longest_ago_makes_room() {
        let folder = tempfile::tempdir().unwrap();
        let cache = ImageCache { folder: folder.path().into(), max_bytes: 8 };
        for (image, seconds) in [(b"aaaa", 1), (b"bbbb", 2)] {
            cache.keep(image).unwrap();
            let file = File::open(folder.path().join(hex::encode(digest(image)))).unwrap();
            file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)).unwrap();
        }
        cache.find(&digest(b"aaaa")).unwrap();
        cache.keep(b"cccc").unwrap();
        cache.keep(b"too large").unwrap();
        let images = [&b"aaaa"[..], b"bbbb", b"cccc", b"too large"];
        assert_eq!(
            images.map(|image| cache.find(&digest(image)).is_some()),
            [true, false, true, false]
        );
    }

    #[test]
    fn a_damaged_file_counts_as_missing() {
        let folder = tempfile::tempdir().unwrap();
        let cache = ImageCache { folder: folder.path().into(), max_bytes: 8 };
        cache.keep(b"aaaa").unwrap();
        fs::write(folder.path().join(hex::encode(digest(b"aaaa"))), "aaab").unwrap();
        assert_eq!(cache.find(&digest(b"aaaa")), None);
    }
}

//! A frame is a length, a payload and a tag over the payload and its place in the stream.

use std::io::{self, Read, Write};

use crate::Secret;
use crate::secret::{TAG_BYTES, Tag};

/// Room for a few kilobytes from each of 16,384 ranks.
const MAX_PAYLOAD: usize = 64 << 20;

pub(super) struct FrameWriter<W> {
    stream: W,
    key: Secret,
    sequence: u64,
}

impl<W: Write> FrameWriter<W> {
    pub(super) fn new(stream: W, key: Secret) -> Self {
        Self { stream, key, sequence: 0 }
    }

    pub(super) fn write(&mut self, payload: &[u8]) -> io::Result<()> {
        let length = capped(payload.len())? as u32;
        let tag = self.key.sign(&[&self.sequence.to_be_bytes(), payload]);
        self.sequence += 1;
        self.stream.write_all(&[&length.to_be_bytes(), payload, &tag].concat())?;
        self.stream.flush()
    }
}

pub(super) struct FrameReader<R> {
    stream: R,
    key: Secret,
    sequence: u64,
}

impl<R: Read> FrameReader<R> {
    pub(super) fn new(stream: R, key: Secret) -> Self {
        Self { stream, key, sequence: 0 }
    }

    pub(super) fn read(&mut self) -> io::Result<Vec<u8>> {
        let mut length = [0; 4];
        self.stream.read_exact(&mut length)?;
        let mut payload = vec![0; capped(u32::from_be_bytes(length) as usize)?];
        self.stream.read_exact(&mut payload)?;
        let mut tag: Tag = [0; TAG_BYTES];
        self.stream.read_exact(&mut tag)?;
        if !self.key.verify(&[&self.sequence.to_be_bytes(), &payload], &tag) {
            return Err(io::Error::other("a message was altered on its way"));
        }
        self.sequence += 1;
        Ok(payload)
    }
}

fn capped(length: usize) -> io::Result<usize> {
    if length > MAX_PAYLOAD {
        return Err(io::Error::other(format!("a message of {length} bytes is too long")));
    }
    Ok(length)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(payloads: &[&[u8]]) -> Vec<u8> {
        let mut writer = FrameWriter::new(Vec::new(), Secret::from_phrase("key"));
        payloads.iter().for_each(|payload| writer.write(payload).unwrap());
        writer.stream
    }

    fn reader(bytes: &[u8]) -> FrameReader<&[u8]> {
        FrameReader::new(bytes, Secret::from_phrase("key"))
    }

    #[test]
    fn frames_arrive_in_order() {
        let bytes = written(&[b"one", b"", b"two"]);
        let mut reader = reader(&bytes);
        for expected in [&b"one"[..], b"", b"two"] {
            assert_eq!(reader.read().unwrap(), expected);
        }
    }

    #[test]
    fn any_altered_byte_is_noticed() {
        for at in 0..written(&[b"message"]).len() {
            let mut bytes = written(&[b"message"]);
            bytes[at] ^= 1;
            assert!(reader(&bytes).read().is_err(), "byte {at}");
        }
    }

    #[test]
    fn a_repeated_frame_is_refused() {
        let twice = written(&[b"message"]).repeat(2);
        let mut reader = reader(&twice);
        assert!(reader.read().is_ok());
        assert!(reader.read().is_err());
    }

    #[test]
    fn a_huge_length_is_refused_before_anything_is_allocated() {
        assert!(reader(&[0xff; 4]).read().unwrap_err().to_string().contains("too long"));
    }
}

//! Flight recorder dumps, written as PyTorch 2.9 writes them.

use std::collections::HashMap;

/// When the jobs here start, in nanoseconds since 1970.
pub(crate) const EPOCH_NS: u64 = 1_800_000_000_000_000_000;

#[derive(Clone, Default)]
pub(crate) struct Dump {
    /// In the order of their creation, which gives each its local id.
    pub groups: Vec<Group>,
    pub entries: Vec<Entry>,
}

#[derive(Clone, Default)]
pub(crate) struct Group {
    pub name: String,
    pub description: &'static str,
    pub ranks: Vec<u32>,
    pub enqueued: u32,
    pub completed: u32,
}

#[derive(Clone, Default)]
pub(crate) struct Entry {
    /// A place in `groups`.
    pub group: usize,
    pub name: String,
    pub collective_sequence: u32,
    pub p2p_sequence: u32,
    /// Empty for an entry without tensors.
    pub shape: Vec<u32>,
    pub element_type: &'static str,
    pub created_ns: u64,
    pub state: &'static str,
    /// Lines of `train.py`, innermost first.
    pub frames: Vec<u32>,
}

impl Dump {
    pub(crate) fn pickle(&self) -> Vec<u8> {
        let mut out = Pickler { bytes: b"\x80\x02}(".to_vec(), ..Pickler::default() };
        out.text("version").text("2.10").text("pg_config").raw(b"}(");
        for Group { name, description, ranks, .. } in &self.groups {
            out.text(name).raw(b"}(").text("name").text(name).text("desc").text(description);
            out.text("ranks").text(&format!("{ranks:?}")).raw(b"u");
        }
        out.raw(b"u").text("comm_lib_version").text("2.28.9").text("pg_status").raw(b"}(");
        for (local_id, group) in self.groups.iter().enumerate() {
            out.text(&local_id.to_string()).raw(b"}(");
            out.text("last_enqueued_collective").number(group.enqueued.into());
            out.text("last_completed_collective").number(group.completed.into()).raw(b"u");
        }
        out.raw(b"u").text("entries").raw(b"](");
        for (record_id, entry) in (0..).zip(&self.entries) {
            out.entry(record_id, entry, &self.groups[entry.group]);
        }
        out.raw(b"eu.");
        out.bytes
    }
}

/// Like PyTorch's, it writes each string and frame once and then refers to it.
#[derive(Default)]
struct Pickler {
    bytes: Vec<u8>,
    texts: HashMap<String, u32>,
    frames: HashMap<u32, u32>,
}

impl Pickler {
    fn entry(&mut self, record_id: u64, entry: &Entry, group: &Group) {
        self.raw(b"}(").text("frames").raw(b"](");
        entry.frames.iter().for_each(|&line| self.frame(line));
        self.raw(b"e").text("record_id").number(record_id).text("pg_id").number(entry.group as u64);
        self.text("process_group").text(&group.name).text(group.description).raw(b"\x86");
        self.text("thread_name").text("python3").text("thread_id").text("140134595302144");
        self.text("collective_seq_id").number(entry.collective_sequence.into());
        self.text("p2p_seq_id").number(entry.p2p_sequence.into());
        self.text("op_id").number((entry.collective_sequence + entry.p2p_sequence).into());
        self.text("profiling_name").text(&format!("nccl:{}", entry.name));
        self.text("time_created_ns").number(entry.created_ns);
        for (sizes, types) in [("input_sizes", "input_dtypes"), ("output_sizes", "output_dtypes")] {
            if entry.shape.is_empty() {
                self.text(sizes).raw(b"](e").text(types).raw(b"](e");
                continue;
            }
            self.text(sizes).raw(b"](](");
            entry.shape.iter().for_each(|&length| _ = self.number(length.into()));
            self.raw(b"ee").text(types).raw(b"](").text(entry.element_type).raw(b"e");
        }
        self.text("state").text(entry.state).text("time_discovered_started_ns").raw(b"N");
        self.text("time_discovered_completed_ns");
        match entry.state {
            "completed" => self.number(entry.created_ns + 90_000_000).text("retired").raw(b"\x88"),
            _ => self.raw(b"N").text("retired").raw(b"\x89"),
        };
        let is_p2p = entry.name.starts_with("send") || entry.name.starts_with("recv");
        self.text("timeout_ms")
            .number(600_000)
            .text("is_p2p")
            .raw(&[0x89 - u8::from(is_p2p), b'u']);
    }

    fn frame(&mut self, line: u32) {
        if let Some(&slot) = self.frames.get(&line) {
            return self.memo(b"hj", slot);
        }
        self.raw(b"}(").text("name").text("step").text("filename").text("/app/train.py");
        self.text("line").number(line.into()).raw(b"u");
        let slot = self.remember();
        self.frames.insert(line, slot);
    }

    fn text(&mut self, text: &str) -> &mut Self {
        if let Some(&slot) = self.texts.get(text) {
            self.memo(b"hj", slot);
        } else {
            self.raw(b"X").raw(&(text.len() as u32).to_le_bytes()).raw(text.as_bytes());
            let slot = self.remember();
            self.texts.insert(text.to_owned(), slot);
        }
        self
    }

    fn number(&mut self, number: u64) -> &mut Self {
        let (instruction, width): (&[u8], _) = match number {
            ..0x100 => (b"K", 1),
            0x100..0x1_0000 => (b"M", 2),
            0x1_0000..0x8000_0000 => (b"J", 4),
            _ => (b"\x8a\x08", 8),
        };
        self.raw(instruction).raw(&number.to_le_bytes()[..width])
    }

    fn remember(&mut self) -> u32 {
        let slot = (self.texts.len() + self.frames.len()) as u32;
        self.memo(b"qr", slot);
        slot
    }

    fn memo(&mut self, &[short, long]: &[u8; 2], slot: u32) {
        match u8::try_from(slot) {
            Ok(slot) => self.raw(&[short, slot]),
            Err(_) => self.raw(&[long]).raw(&slot.to_le_bytes()),
        };
    }

    fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.bytes.extend_from_slice(bytes);
        self
    }
}

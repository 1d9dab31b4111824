//! The code cache: what is at an address, how large its frame is, and what is inlined there.

use std::ops::Range;

use anyhow::{Context as _, Result, bail, ensure};

use super::{
    machine::HOST,
    methods::Methods,
    stream::Stream,
    vm::{STATIC, Vm},
};
use crate::model::Frame;

const MOST_HEAPS: u64 = 8;
const MOST_HOPS: usize = 4096;
const LARGEST_PC_TABLE: u64 = 4 << 20;

pub struct CodeCache {
    pub interpreter: Range<u64>,
    /// Where a Java method returns to if the JVM itself called it.
    pub call_stub: u64,
    heaps: Vec<Heap>,
}

struct Heap {
    addresses: Range<u64>,
    /// A byte for each segment, which says how many to go back towards the start of its block.
    map: u64,
    segment_bits: u64,
}

/// A piece of generated code.
#[derive(Clone, Copy)]
pub struct Blob {
    address: u64,
    code: u64,
    /// In bytes, with the return address.
    pub frame_size: u64,
    /// It is a compiled method or a native method's wrapper, and not a stub.
    pub is_method: bool,
}

/// Where a compiled method keeps what maps its code to bytecode.
struct DebugInfo {
    pcs: Range<u64>,
    scopes: u64,
    metadata: u64,
}

impl CodeCache {
    pub fn read(vm: &Vm) -> Result<Self> {
        let list = vm.pointer(STATIC, "CodeCache::_heaps")?;
        let first = vm.pointer(list, "GrowableArray<int>::_data")?;
        let heap = |index: u64| {
            let heap = vm.pointer_at(first + index * 8)?;
            let bound = |space, end| vm.pointer(vm.field(heap, space)?, end);
            Ok(Heap {
                addresses: bound("CodeHeap::_memory", "VirtualSpace::_low")?
                    ..bound("CodeHeap::_memory", "VirtualSpace::_high")?,
                map: bound("CodeHeap::_segmap", "VirtualSpace::_low")?,
                segment_bits: vm.int(heap, "CodeHeap::_log2_segment_size")?.min(32),
            })
        };
        let count = vm.int(list, "GrowableArrayBase::_len")?.min(MOST_HEAPS);
        let stubs = vm.pointer(STATIC, "AbstractInterpreter::_code")?;
        let start = vm.pointer(stubs, "StubQueue::_stub_buffer")?;
        Ok(Self {
            interpreter: start..start + vm.int(stubs, "StubQueue::_buffer_limit")?,
            call_stub: vm.pointer(STATIC, "StubRoutines::_call_stub_return_address")?,
            heaps: (0..count).map(heap).collect::<Result<_>>()?,
        })
    }

    pub fn blob_at(&self, vm: &Vm, pc: u64) -> Result<Blob> {
        const FREE: u8 = 0xff;
        let heap = self.heaps.iter().find(|it| it.addresses.contains(&pc)).context("not code")?;
        let mut segment = (pc - heap.addresses.start) >> heap.segment_bits;
        for _ in 0..MOST_HOPS {
            match vm.memory.get::<u8>(heap.map + segment)? {
                0 => {
                    let block = heap.addresses.start + (segment << heap.segment_bits);
                    let header = vm.field(block, "HeapBlock::_header")?;
                    ensure!(vm.get::<u8>(header, "HeapBlock::Header::_used")? == 1, "freed code");
                    return Blob::read(vm, block + vm.size_of("HeapBlock")?);
                }
                FREE => break,
                back => segment = segment.checked_sub(back.into()).context("not code")?,
            }
        }
        bail!("not code")
    }
}

impl Blob {
    fn read(vm: &Vm, address: u64) -> Result<Self> {
        let name = vm.text(vm.pointer(address, "CodeBlob::_name")?);
        Ok(Self {
            address,
            code: locate(vm, address, "CodeBlob::_code_begin", "CodeBlob::_code_offset")?,
            frame_size: 8 * vm.int(address, "CodeBlob::_frame_size")?,
            is_method: name.is_ok_and(|it| it == "nmethod" || it == "native nmethod"),
        })
    }

    /// Whether a thread that is at `pc` has made this code's frame, and not yet begun to drop it.
    pub fn has_frame_at(&self, vm: &Vm, pc: u64) -> Result<bool> {
        let made = self.code + vm.short(self.address, "CodeBlob::_frame_complete_offset")?;
        Ok(pc >= made && !(HOST.is_leaving)(&vm.memory.get(pc)?))
    }

    /// If `pc` is a return address that deoptimization has replaced: where in the frame the
    /// original is.
    pub fn original_pc_slot(&self, vm: &Vm, pc: u64) -> Result<Option<u64>> {
        let handlers = [
            ("nmethod::_deopt_handler_begin", "nmethod::_deopt_handler_offset"),
            ("nmethod::_deopt_mh_handler_begin", "nmethod::_deopt_mh_handler_offset"),
        ];
        let is_here = |(begin, offset)| locate(vm, self.address, begin, offset).ok() == Some(pc);
        let is_replaced = self.is_method && handlers.into_iter().any(is_here);
        is_replaced.then(|| vm.int(self.address, "nmethod::_orig_pc_offset")).transpose()
    }

    /// The Java frames that one frame of this code stands for, the innermost first.
    ///
    /// Only calls and safepoints are recorded, so a thread that `is_running` is put at the next.
    pub fn frames(
        &self,
        vm: &Vm,
        methods: &mut Methods,
        pc: u64,
        is_running: bool,
    ) -> Result<Vec<Frame>> {
        if !self.is_method {
            return Ok(Vec::new());
        }
        let outermost = vm.pointer(self.address, "nmethod::_method")?;
        let method = methods.get(vm, outermost)?;
        let without_line = Vec::from_iter(method.frame(None));
        if method.bytecode.is_empty() {
            return Ok(without_line);
        }
        let info = self.debug_info(vm)?;
        let offset = u32::try_from(pc.wrapping_sub(self.code))?;
        let table =
            vm.bytes(info.pcs.start, info.pcs.end.wrapping_sub(info.pcs.start), LARGEST_PC_TABLE)?;
        let mut records = table.chunks_exact(16).map(bytemuck::pod_read_unaligned::<[u32; 4]>);
        let found = records
            .find(|&[at, scope, ..]| scope != 0 && (at == offset || is_running && at > offset));
        let Some([_, mut place, ..]) = found else {
            ensure!(is_running, "no call returns there");
            return Ok(without_line);
        };
        let mut frames = Vec::new();
        for _ in 0..super::DEEPEST {
            let bytes: [u8; 15] = vm.memory.get(info.scopes + u64::from(place))?;
            let scope = Stream::new(&bytes, vm.version).scope().context("a scope is damaged")?;
            let index = scope.method.checked_sub(1).context("a scope has no method")?;
            let method = vm.pointer_at(info.metadata + 8 * u64::from(index))?;
            frames.extend(methods.get(vm, method)?.frame(Some(scope.bci)));
            if scope.caller == 0 {
                return Ok(frames);
            }
            place = scope.caller;
        }
        bail!("the scopes have no end")
    }

    fn debug_info(&self, vm: &Vm) -> Result<DebugInfo> {
        let int = |field| vm.int(self.address, field);
        let pointer = |field| vm.pointer(self.address, field);
        let pcs = int("nmethod::_scopes_pcs_offset")?;
        if !vm.has("nmethod::_immutable_data") {
            return Ok(DebugInfo {
                pcs: self.address + pcs..self.address + int("nmethod::_dependencies_offset")?,
                scopes: pointer("nmethod::_scopes_data_begin")?,
                metadata: self.address + int("nmethod::_metadata_offset")?,
            });
        }
        let data = pointer("nmethod::_immutable_data")?;
        let scopes = data + int("nmethod::_scopes_data_offset")?;
        let metadata = if vm.has("CodeBlob::_mutable_data") {
            pointer("CodeBlob::_mutable_data")? + int("CodeBlob::_relocation_size")?
        } else {
            let offset = vm.short(self.address, "nmethod::_metadata_offset")?;
            self.address + int("CodeBlob::_data_offset")? + offset
        };
        Ok(DebugInfo { pcs: data + pcs..scopes, scopes, metadata })
    }
}

/// A place in a blob, which older releases store as an address and newer ones as an offset.
fn locate(vm: &Vm, blob: u64, address: &str, offset: &str) -> Result<u64> {
    if vm.has(address) { vm.pointer(blob, address) } else { Ok(blob + vm.int(blob, offset)?) }
}

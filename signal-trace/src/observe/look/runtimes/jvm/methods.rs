//! Names a method, and finds the line of one of its bytecodes.

use std::{collections::hash_map::Entry, ops::Range};

use anyhow::{Result, ensure};
use foldhash::HashMap;

use super::{meaning, stream::Stream, vm::Vm};
use crate::model::Frame;

const HAS_LINES: u64 = 1;
/// A method has at most 64 KiB of bytecode, and its lines and variables are in proportion.
const LARGEST_TABLES: u64 = 1 << 20;

pub struct Method {
    /// Without a line. `None` if the JVM made the method up, as it does for a lambda.
    frame: Option<Frame>,
    /// Empty if it is native.
    pub bytecode: Range<u64>,
    lines: Vec<u8>,
    version: u64,
}

/// Those read so far, by their `Method*`.
#[derive(Default)]
pub struct Methods(HashMap<u64, Method>);

impl Methods {
    pub fn get(&mut self, vm: &Vm, address: u64) -> Result<&Method> {
        Ok(match self.0.entry(address) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => unknown.insert(Method::read(vm, address)?),
        })
    }
}

impl Method {
    fn read(vm: &Vm, address: u64) -> Result<Self> {
        let fixed = vm.pointer(address, "Method::_constMethod")?;
        let pool = vm.pointer(fixed, "ConstMethod::_constants")?;
        let class = vm.pointer(pool, "ConstantPool::_pool_holder")?;
        let class_name = vm.class_name(class)?.replace('/', ".");
        let name = vm.constant(pool, vm.short(fixed, "ConstMethod::_name_index")?)?;
        let file = vm
            .short(pool, "ConstantPool::_source_file_name_index")
            .or_else(|_| vm.short(class, "InstanceKlass::_source_file_name_index"))?;

        let start = fixed + vm.size_of("ConstMethod")?;
        let bytecode = start..start + vm.short(fixed, "ConstMethod::_code_size")?;
        let end = fixed + 8 * vm.int(fixed, "ConstMethod::_constMethod_size")?;
        ensure!(bytecode.end <= end, "a method is damaged");
        let has_lines = vm.short(fixed, "ConstMethod::_flags")? & HAS_LINES != 0;
        let size = if has_lines { end - bytecode.end } else { 0 };

        let has_file = file != 0 && !bytecode.is_empty();
        let frame = Frame {
            function: format!("{class_name}.{name}").as_str().into(),
            file: if has_file { Some(vm.constant(pool, file)?.as_str().into()) } else { None },
            line: None,
            origin: meaning::origin(&class_name),
        };
        Ok(Self {
            frame: (!meaning::is_hidden(&class_name)).then_some(frame),
            lines: vm.bytes(bytecode.end, size, LARGEST_TABLES)?,
            bytecode,
            version: vm.version,
        })
    }

    /// Its frame, unless it is hidden.
    pub fn frame(&self, bci: Option<u32>) -> Option<Frame> {
        let line = bci.and_then(|bci| Stream::new(&self.lines, self.version).line_of(bci));
        Some(Frame { line, ..self.frame.clone()? })
    }
}

//! Java methods, read from the memory of a running HotSpot virtual machine, as laid out in 17 and 21.
//!
//! An address leads through the code cache's segment map to its blob, which gives the frame's size. A
//! compiled method's scope records name what was inlined there. An interpreted frame holds a pointer to
//! its method. So no agent, flag or map file is needed, and the machine is never stopped. Its data can
//! change under a read; every read is bounded, and one that fails leaves the frame unnamed.

mod structs;

use std::sync::Arc;

use dwell_profile::Module;

use self::structs::{Structs, Vm};
use super::{Generated, Layout, Method, Methods, ReadMemory, read_code};
use crate::Binary;

const FREE_SEGMENT: u64 = 0xff;
const MAX_HEAPS: u64 = 8;
const MAX_HOPS: usize = 4096;
const MAX_INLINE_DEPTH: usize = 200;
const MAX_TABLE_BYTES: u64 = 4 << 20;
/// From this version on, packed numbers avoid the zero byte.
const SHIFTED_PACKING: u64 = 20;

/// One running virtual machine.
pub struct HotSpot(Structs);

impl HotSpot {
    /// Reads the tables of `libjvm.so`, whose byte at file `offset` the process has at `address`.
    pub fn new(library: &Binary, address: u64, offset: u64, read: ReadMemory) -> Option<Self> {
        // A mapping starts on a page boundary, which can lie a little before the code.
        let skip = (0..4096).step_by(16).find(|skip| library.elf.code_address(offset + skip).is_some())?;
        let bias = (address + skip).wrapping_sub(library.elf.code_address(offset + skip)?);
        Structs::read(library, bias, Vm(read)).map(Self)
    }

    /// Describes an address in the code cache. Unless it is `returned_to`, the frame may be half built.
    pub fn describe(&self, address: u64, returned_to: bool, read: ReadMemory) -> Option<Generated> {
        let (vm, field) = (Vm(read), |name| self.0.get(name));
        let blob = self.blob(address, vm)?;
        let kind = vm.text(vm.pointer(blob, field("CodeBlob::_name")?)?);
        let words = vm.number(blob, field("CodeBlob::_frame_size")?, 4)?;
        let layout = match u32::try_from(words * 8) {
            _ if kind == "Interpreter" => Layout::Interpreter,
            Ok(bytes @ 1..) => Layout::Sized(bytes),
            _ => Layout::FramePointer,
        };
        let end = blob + vm.number(blob, field("CodeBlob::_size")?, 4)?;
        let code =
            (!returned_to && matches!(layout, Layout::Sized(_))).then(|| read_code(read, address..end));
        let chain = kind.ends_with("nmethod").then(|| self.compiled(blob, address, vm)).flatten();
        let methods = chain.map_or_else(
            || Methods::named(Module::JAVA, kind),
            |chain| Arc::new(Methods { runtime: Module::JAVA, chain }),
        );
        Some(Generated { methods, layout, code })
    }

    /// The method that an interpreted frame points to.
    pub fn interpreted(&self, method: u64, read: ReadMemory) -> Option<Arc<Methods>> {
        Some(Methods::named(Module::JAVA, self.method(method, Vm(read))?.name))
    }

    fn blob(&self, address: u64, vm: Vm) -> Option<u64> {
        let field = |name| self.0.get(name);
        let heaps = vm.pointer(field("CodeCache::_heaps")?, 0)?;
        let count =
            vm.number(heaps, field("GrowableArrayBase::_len").or(field("GenericGrowableArray::_len"))?, 4)?;
        let list = vm.pointer(heaps, field("GrowableArray<int>::_data")?)?;
        let (low, high) = (field("VirtualSpace::_low")?, field("VirtualSpace::_high")?);
        let (memory, segments) = (field("CodeHeap::_memory")?, field("CodeHeap::_segmap")?);
        let holds = |&heap: &u64| {
            (vm.pointer(heap, memory + low)..vm.pointer(heap, memory + high)).contains(&Some(address))
        };
        let heap = (0..count.min(MAX_HEAPS)).filter_map(|index| vm.pointer(list, 8 * index)).find(holds)?;
        let (start, map) = (vm.pointer(heap, memory + low)?, vm.pointer(heap, segments + low)?);
        let shift = vm.number(heap, field("CodeHeap::_log2_segment_size")?, 4)? % 64;
        // Each byte of the map says how many segments to go back towards the start of the block.
        let mut segment = address.checked_sub(start)? >> shift;
        for _ in 0..MAX_HOPS {
            match vm.number(map, segment, 1).filter(|&back| back != FREE_SEGMENT)? {
                0 => return Some(start + (segment << shift) + field("HeapBlock")?),
                back => segment = segment.checked_sub(back)?,
            }
        }
        None
    }

    fn compiled(&self, blob: u64, address: u64, vm: Vm) -> Option<Vec<Method>> {
        let own = self.0.get("CompiledMethod::_method").or(self.0.get("nmethod::_method"))?;
        let outermost = || Some(vec![self.method(vm.pointer(blob, own)?, vm)?]);
        self.scopes(blob, address, vm).filter(|chain| !chain.is_empty()).or_else(outermost)
    }

    /// The methods inlined at an address, from the first scope record that comes after it.
    fn scopes(&self, blob: u64, address: u64, vm: Vm) -> Option<Vec<Method>> {
        let field = |name| self.0.get(name);
        let part = |name| Some(blob + vm.number(blob, field(name)?, 4)?);
        let (first, end) = (part("nmethod::_scopes_pcs_offset")?, part("nmethod::_dependencies_offset")?);
        let table =
            vm.bytes(first, end.checked_sub(first).filter(|&length| length < MAX_TABLE_BYTES)? as usize)?;
        let offset =
            i32::try_from(address.checked_sub(vm.pointer(blob, field("CodeBlob::_code_begin")?)?)?).ok()?;
        let number = |record: &[u8], name| {
            record.get(field(name)? as usize..)?.first_chunk().copied().map(i32::from_le_bytes)
        };
        let record = table
            .chunks(field("PcDesc")?.max(1) as usize)
            .find(|it| number(it, "PcDesc::_pc_offset") > Some(offset))?;
        let (data, metadata) = (
            vm.pointer(blob, field("CompiledMethod::_scopes_data_begin")?)?,
            part("nmethod::_metadata_offset")?,
        );
        let shifted = vm.number(field("Abstract_VM_Version::_vm_major_version")?, 0, 4)? >= SHIFTED_PACKING;
        let (mut scope, mut chain) =
            (u64::try_from(number(record, "PcDesc::_scope_decode_offset")?).ok()?, Vec::new());
        while scope != 0 && chain.len() < MAX_INLINE_DEPTH {
            let mut bytes = vm.bytes(data + scope, 10)?.into_iter();
            scope = unpack(&mut bytes, shifted);
            let index = unpack(&mut bytes, shifted).checked_sub(1)?;
            chain.push(self.method(vm.pointer(metadata, 8 * index)?, vm)?);
        }
        chain.reverse();
        Some(chain)
    }

    fn method(&self, method: u64, vm: Vm) -> Option<Method> {
        let field = |name| self.0.get(name);
        let symbol = |symbol: u64| {
            let length = vm.number(symbol, field("Symbol::_length")?, 2)?;
            let bytes = vm.bytes(
                symbol.checked_add(field("Symbol::_body").or(field("Symbol::_body[0]"))?)?,
                length as usize,
            )?;
            String::from_utf8(bytes).ok().filter(|name| !name.is_empty() && !name.contains(char::is_control))
        };
        let fixed = vm.pointer(method, field("Method::_constMethod")?)?;
        let pool = vm.pointer(fixed, field("ConstMethod::_constants")?)?;
        let name = vm.pointer(
            pool,
            field("ConstantPool")? + 8 * vm.number(fixed, field("ConstMethod::_name_index")?, 2)?,
        )?;
        let class = symbol(
            vm.pointer(vm.pointer(pool, field("ConstantPool::_pool_holder")?)?, field("Klass::_name")?)?,
        )?;
        // A hidden class, such as a lambda's, ends in an address that changes from run to run.
        let class = class.split("+0x").next()?.replace('/', ".");
        Some(Method { name: format!("{class}.{}", symbol(name)?), ..Method::default() })
    }
}

/// Reads one number in HotSpot's UNSIGNED5 packing: six more bits for each byte from 192 up.
fn unpack(bytes: &mut impl Iterator<Item = u8>, shifted: bool) -> u64 {
    let mut sum = 0;
    for (position, byte) in bytes.take(5).enumerate() {
        sum += u64::from(byte.saturating_sub(shifted.into())) << (6 * position);
        if byte < 192 {
            break;
        }
    }
    sum
}

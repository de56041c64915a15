//! The layout of HotSpot's own data, from the tables that `libjvm.so` exports for debuggers.

use object::{Object, ObjectSymbol};
use rustc_hash::FxHashMap;

use crate::Binary;
use crate::generated::ReadMemory;

const MAX_ENTRIES: u64 = 10_000;

/// The memory of the virtual machine.
#[derive(Clone, Copy)]
pub(super) struct Vm<'a>(pub ReadMemory<'a>);

impl Vm<'_> {
    pub fn bytes(self, address: u64, length: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length];
        (self.0(address, &mut bytes) == length).then_some(bytes)
    }

    /// The unsigned number of `size` bytes at `offset` from `base`.
    pub fn number(self, base: u64, offset: u64, size: usize) -> Option<u64> {
        let mut bytes = [0; 8];
        (self.0(base.checked_add(offset)?, &mut bytes[..size]) == size).then(|| u64::from_le_bytes(bytes))
    }

    pub fn pointer(self, base: u64, offset: u64) -> Option<u64> {
        self.number(base, offset, 8).filter(|&pointer| pointer != 0)
    }

    /// The start of a C string.
    pub fn text(self, address: u64) -> String {
        let mut bytes = [0; 80];
        self.0(address, &mut bytes);
        String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
    }
}

/// The offset or address of each `Class::field`, and the size of each `Class`.
pub(super) struct Structs(FxHashMap<String, u64>);

impl Structs {
    /// `bias` is what the process adds to the library's addresses.
    pub fn read(library: &Binary, bias: u64, vm: Vm) -> Option<Self> {
        let exported = |name: &str| {
            let symbol = library
                .elf
                .object
                .dynamic_symbols()
                .find(|symbol| symbol.name() == Ok(&format!("gHotSpotVM{name}")))?;
            vm.number(bias, symbol.address(), 8)
        };
        let entries = |kind: &str| {
            let (first, stride) =
                (exported(&format!("{kind}s"))?, exported(&format!("{kind}EntryArrayStride"))?);
            let class = exported(&format!("{kind}EntryTypeNameOffset"))?;
            let addresses = (0..MAX_ENTRIES).map(move |index| first.wrapping_add(index.wrapping_mul(stride)));
            Some(addresses.map_while(move |entry| Some((entry, vm.text(vm.pointer(entry, class)?)))))
        };
        let mut known = FxHashMap::default();
        let [name, offset, address] =
            ["FieldName", "Offset", "Address"].map(|it| exported(&format!("StructEntry{it}Offset")));
        for (entry, class) in entries("Struct")? {
            let place = vm.pointer(entry, address?).or_else(|| vm.number(entry, offset?, 8))?;
            known.insert(format!("{class}::{}", vm.text(vm.pointer(entry, name?)?)), place);
        }
        let size = exported("TypeEntrySizeOffset")?;
        known.extend(entries("Type")?.filter_map(|(entry, class)| Some((class, vm.number(entry, size, 8)?))));
        Some(Self(known))
    }

    pub fn get(&self, name: &str) -> Option<u64> {
        self.0.get(name).copied()
    }
}

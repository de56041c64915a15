//! Turns the unwinder's places into the profile's locations.

use std::sync::Arc;

use dwell_binary::unwind::Place;
use dwell_binary::{Binary, Debuginfod, KernelSymbols, Symbolizer};
use dwell_profile::{Builder, Code, Id, Location, LocationId, Note};

/// A function, as the index of its symbolizer and its start address.
pub type Extent = (usize, u64);

/// Names addresses, with one symbolizer for each binary. It wants a thread with [`Self::STACK_BYTES`].
pub struct Namer {
    debuginfod: Option<Debuginfod>,
    symbolizers: Vec<(Arc<Binary>, Symbolizer)>,
    kernel: Option<KernelSymbols>,
}

impl Namer {
    /// Demangling recurses as deeply as templates nest.
    pub const STACK_BYTES: usize = 16 << 20;

    /// A thread that is fit to name addresses.
    pub fn thread() -> std::thread::Builder {
        std::thread::Builder::new().name("dwell-output".into()).stack_size(Self::STACK_BYTES)
    }

    /// Debug files that are not found locally come from `debuginfod`.
    pub fn new(debuginfod: Option<Debuginfod>) -> Self {
        Self { debuginfod, symbolizers: Vec::new(), kernel: None }
    }

    /// Appends the location of `place` to the profile, and returns the function that it lies in.
    pub fn add(&mut self, place: Place, builder: &mut Builder) -> Option<Extent> {
        let mut extent = None;
        let location = match place {
            Place::Code(binary, address) => {
                let index = self.symbolizer_of(&binary, builder);
                let symbolizer = &mut self.symbolizers[index].1;
                extent = symbolizer.extent(address).map(|range| (index, range.start));
                symbolizer.location(address, builder)
            }
            Place::Generated(methods) => methods.location(builder),
            Place::Kernel(address) => self.kernel.get_or_insert_default().location(address, builder),
            Place::Marker(name, note) => {
                let about = Some(LocationId::new(builder.profile.locations.len()));
                builder.profile.notes.push(Note { about, text: note.to_string() });
                Location { module: None, address: 0, frames: vec![builder.named_frame(name, None)] }
            }
        };
        builder.profile.locations.push(location);
        extent
    }

    /// The bytes of a function that [`Self::add`] has returned.
    pub fn code(&mut self, (index, start): Extent, builder: &mut Builder) -> Option<Code> {
        self.symbolizers[index].1.code(start, builder)
    }

    fn symbolizer_of(&mut self, binary: &Arc<Binary>, builder: &mut Builder) -> usize {
        if let Some(index) = self.symbolizers.iter().rposition(|(known, _)| Arc::ptr_eq(known, binary)) {
            return index;
        }
        let completed = self.debuginfod.as_mut().and_then(|client| client.complete(binary));
        let symbolizer = Symbolizer::new(completed.map_or_else(|| binary.clone(), Arc::new), builder);
        self.symbolizers.push((binary.clone(), symbolizer));
        if let Some(path) = binary.refused_debug_file() {
            let text =
                format!("{} was not used: it is from another build of {}.", path.display(), binary.name());
            builder.profile.notes.push(Note { about: None, text });
        }
        self.symbolizers.len() - 1
    }
}

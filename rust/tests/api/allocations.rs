//! Real-time programs rely on a dispatch that allocates nothing.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use crate::*;

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        unsafe { System.dealloc(memory, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn a_dispatch_allocates_nothing() {
    let (op, mut y) = (leaky_relu("cpu"), [0_f32; 4]);
    let before = ALLOCATIONS.get();
    op.dispatch(&[&X], &mut [&mut y]).unwrap();
    assert!(before > 0);
    assert_eq!((ALLOCATIONS.get(), y), (before, LEAKY_X));
}

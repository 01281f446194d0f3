//! A tensor's description, and what it points to.

use std::slice;

use crate::*;

#[test]
fn a_clone_keeps_the_sizes_and_strides_alive_on_another_thread() {
    let clone = TensorDesc::strided(DML_TENSOR_DATA_TYPE_INT16, &[2, 3], &[10, 2]).unwrap().owned_by_dml().clone();
    let fields = std::thread::spawn(move || unsafe {
        let buffer = *clone.Desc.cast::<DML_BUFFER_TENSOR_DESC>();
        let [sizes, strides] = [buffer.Sizes, buffer.Strides].map(|first| slice::from_raw_parts(first, 2).to_vec());
        (buffer.Flags, sizes, strides, buffer.TotalTensorSizeInBytes)
    });
    // The last element ends at byte 2 * (10 + 2 * 2 + 1), which is rounded up to a multiple of 4.
    assert_eq!(fields.join().unwrap(), (DML_TENSOR_FLAG_OWNED_BY_DML, vec![2, 3], vec![10, 2], 32));
}

#[test]
fn debug_shows_the_fields() {
    let strided = TensorDesc::strided(DML_TENSOR_DATA_TYPE_INT8, &[2], &[3]).unwrap().owned_by_dml();
    let shown = [floats(&[2, 3]), strided].map(|tensor| format!("{tensor:?}"));
    assert_eq!(shown[0], "TensorDesc { DataType: FLOAT32, Flags: 0, Sizes: [2, 3], Strides: None }");
    assert_eq!(shown[1], "TensorDesc { DataType: INT8, Flags: 1, Sizes: [2], Strides: Some([3]) }");
}

//! `sys` alone, as a program that was written for windows-sys uses it.

use std::ffi::CStr;
use std::mem::{size_of, size_of_val};
use std::ptr::{from_ref, null, null_mut};

use anydml::sys::*;

#[test]
fn the_c_functions_run_a_graph() {
    let sizes = [1_u32, 3];
    let buffer = DML_BUFFER_TENSOR_DESC {
        DataType: DML_TENSOR_DATA_TYPE_INT16,
        Flags: DML_TENSOR_FLAG_NONE,
        DimensionCount: 2,
        Sizes: sizes.as_ptr(),
        Strides: null(),
        TotalTensorSizeInBytes: unsafe {
            DMLCalcBufferTensorSize(DML_TENSOR_DATA_TYPE_INT16, 2, sizes.as_ptr(), null())
        },
        GuaranteedBaseOffsetAlignment: 0,
    };
    let tensor = DML_TENSOR_DESC { Type: DML_TENSOR_TYPE_BUFFER, Desc: from_ref(&buffer).cast() };
    let fill = DML_FILL_VALUE_SEQUENCE_OPERATOR_DESC {
        OutputTensor: &tensor,
        ValueDataType: DML_TENSOR_DATA_TYPE_INT16,
        ValueStart: DML_SCALAR_UNION { Int16: 5 },
        ValueDelta: DML_SCALAR_UNION { Int16: -7 },
    };
    let desc = DML_OPERATOR_DESC { Type: DML_OPERATOR_FILL_VALUE_SEQUENCE, Desc: from_ref(&fill).cast() };
    let mut node = DML_OPERATOR_GRAPH_NODE_DESC { Operator: null_mut(), Name: c"fill".as_ptr().cast() };
    assert_eq!(unsafe { anydml_create_operator(&desc, &mut node.Operator) }, ANYDML_OK);

    let edge = DML_OUTPUT_GRAPH_EDGE_DESC::default();
    let graph = DML_GRAPH_DESC {
        OutputCount: 1,
        NodeCount: 1,
        Nodes: &DML_GRAPH_NODE_DESC { Type: DML_GRAPH_NODE_TYPE_OPERATOR, Desc: from_ref(&node).cast() },
        OutputEdgeCount: 1,
        OutputEdges: &DML_GRAPH_EDGE_DESC { Type: DML_GRAPH_EDGE_TYPE_OUTPUT, Desc: from_ref(&edge).cast() },
        ..Default::default()
    };
    let options = anydml_options { size: size_of::<anydml_options>() as u32, flags: 0, strict: 0, threads: 1 };
    let (mut op, mut y) = (null_mut(), [0_i16; 3]);
    let output = anydml_buffer { size: size_of_val(&y), data: y.as_mut_ptr().cast() };
    unsafe {
        assert_eq!(anydml_compile_graph(c"reference".as_ptr(), &graph, &options, &mut op), ANYDML_OK);
        anydml_destroy_operator(node.Operator);
        assert_eq!(anydml_dispatch(op, null(), 0, &output, 1), ANYDML_OK);
        anydml_release(op);
        assert_eq!(anydml_compile(c"tpu".as_ptr(), &desc, &mut op), ANYDML_E_INVALIDARG);
        assert!(CStr::from_ptr(anydml_last_error()).to_bytes().starts_with(b"The device is 'tpu'"));
    }
    assert_eq!(y, [5, -2, -9]);
}

#[test]
fn a_buffers_size_reaches_its_last_element_and_is_a_multiple_of_four() {
    let size = |data_type, sizes: &[u32], strides: Option<&[u32]>| unsafe {
        DMLCalcBufferTensorSize(data_type, sizes.len() as u32, sizes.as_ptr(), strides.map_or(null(), <[u32]>::as_ptr))
    };
    assert_eq!(size(DML_TENSOR_DATA_TYPE_FLOAT32, &[2, 3, 5], None), 120);
    assert_eq!(size(DML_TENSOR_DATA_TYPE_FLOAT16, &[3], None), 8);
    assert_eq!(size(DML_TENSOR_DATA_TYPE_INT4, &[8], None), 4);
    assert_eq!(size(DML_TENSOR_DATA_TYPE_UINT4, &[9], None), 8);
    assert_eq!(size(DML_TENSOR_DATA_TYPE_INT64, &[2, 3], Some(&[10, 2])), 8 * (10 + 2 * 2 + 1));
    assert_eq!(size(DML_TENSOR_DATA_TYPE_UINT8, &[1000, 5], Some(&[0, 1])), 8);
    assert_eq!(size(DML_TENSOR_DATA_TYPE_FLOAT32, &[5], Some(&[1 << 31])), 4 * ((4 << 31) + 1));

    assert_eq!(size(DML_TENSOR_DATA_TYPE_UNKNOWN, &[4], None), 0);
    assert_eq!(size(DML_TENSOR_DATA_TYPE_FLOAT32, &[0, 4], Some(&[4, 1])), 0);
    assert_eq!(size(DML_TENSOR_DATA_TYPE_FLOAT32, &[u32::MAX; 3], None), 0);
}

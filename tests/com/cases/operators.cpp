// The four core operators and a graph. The expected values are PyTorch's, or follow from the formula.

#include "engine.h"

CASE(leaky_relu_in_place) {
    Engine engine;
    Resource x = engine.upload({-2, -1, 0, 3});
    engine.record(engine.leaky_relu(), {x}, {x});
    CHECK(engine.download(x) == Floats{-0.5f, -0.25f, 0, 3});
}

CASE(batch_normalization_grad) {
    Engine engine;
    Tensor data({1, 2, 1, 2}), channels({1, 2, 1, 1});
    DML_BATCH_NORMALIZATION_GRAD_OPERATOR_DESC desc = {&data, &data,     &channels, &channels, &channels,
                                                       &data, &channels, &channels, 1};
    Compiled op = engine.compile(engine.create(DML_OPERATOR_BATCH_NORMALIZATION_GRAD, &desc));
    engine.initialize(op);
    Resources inputs, outputs = {engine.buffer(16), engine.buffer(8), engine.buffer(8)};
    for (const Floats &values : {Floats{1, 3, 2, 10}, {1, 2, 3, 4}, {2, 6}, {3, 15}, {4, 1}})
        inputs.push_back(engine.upload(values));
    engine.record(op, inputs, outputs);
    CHECK(near(engine.download(outputs[0]), {2, 4, 0.75f, 1}));
    CHECK(near(engine.download(outputs[1]), {0.5f, 1}));
    CHECK(near(engine.download(outputs[2]), {3, 7}));
}

CASE(resample_grad_at_offsets_in_one_buffer) {
    Engine engine;
    Tensor dy({1, 1, 1, 6}), dx({1, 1, 1, 3});
    float scales[] = {1, 1, 1, 2}, input[] = {0.5f, 0.5f, 0.5f, 0.5f}, output[] = {-0.5f, -0.5f, -0.5f, -0.5f};
    DML_RESAMPLE_GRAD_OPERATOR_DESC desc = {&dy, &dx, DML_INTERPOLATION_MODE_LINEAR, 4, scales, input, output};
    Compiled op = engine.compile(engine.create(DML_OPERATOR_RESAMPLE_GRAD, &desc));
    engine.initialize(op);
    Resource both = engine.upload({9, 9, 9, 9, 1, 2, 3, 4, 5, 6, 9, 9, 9, 9, 9, 9});
    Bound from({both}), to({both});
    from.buffers[0] = {both.Get(), 16, 24};
    to.buffers[0] = {both.Get(), 48, 12};
    engine.record(op, from, to);
    CHECK(near(engine.download(both), {9, 9, 9, 9, 1, 2, 3, 4, 5, 6, 9, 9, 3.25f, 7, 10.75f, 9}));
}

// Only a device without the debug flag lets a GRU own its weights.
CASE(gru_with_bound_and_with_owned_weights) {
    for (bool owns : {false, true}) {
        Engine engine(owns ? PLAIN : DEBUG);
        DML_ACTIVATION_SIGMOID_OPERATOR_DESC sigmoid = {};
        DML_ACTIVATION_TANH_OPERATOR_DESC tanh = {};
        DML_OPERATOR_DESC gates[] = {{DML_OPERATOR_ACTIVATION_SIGMOID, &sigmoid},
                                     {DML_OPERATOR_ACTIVATION_TANH, &tanh}};
        DML_TENSOR_FLAGS flags = owns ? OWNED : DML_TENSOR_FLAG_NONE;
        Tensor input({1, 3, 1, 1}), weight({1, 1, 6, 1}, flags), recurrence({1, 1, 6, 2}, flags), states({3, 1, 1, 2});
        DML_GRU_OPERATOR_DESC desc = {};
        desc.InputTensor = &input;
        desc.WeightTensor = &weight;
        desc.RecurrenceTensor = &recurrence;
        desc.OutputSequenceTensor = &states;
        desc.ActivationDescCount = 2;
        desc.ActivationDescs = gates;
        desc.LinearBeforeReset = TRUE;
        Compiled op = engine.compile(engine.create(DML_OPERATOR_GRU, &desc));

        Resources owned(6), inputs(6), outputs = {engine.buffer(24), nullptr};
        inputs[0] = engine.upload({1, -2, 0.5f});
        (owns ? owned : inputs)[1] = engine.upload({0.5f, -0.5f, 0.25f, 1, -1, 0.75f});
        (owns ? owned : inputs)[2] = engine.upload({0.5f, 0, 0, 0.5f, 0.25f, -0.25f, 0.5f, 1, 1, -0.5f, 0.25f, 0.75f});
        engine.record(op, inputs, outputs, engine.initialize(op, owned));
        Floats expected = {-0.2875328f, 0.3953544f, 0.6512743f, 0.09522081f, 0.3602605f, 0.315214f};
        CHECK(near(engine.download(outputs[0]), expected));
    }
}

// y = leaky_relu(x * W + constant), where the graph owns W.
CASE(a_graph_with_a_constant_and_an_owned_input) {
    Engine engine;
    Compiled op;
    {
        Tensor row({1, 1, 1, 2});
        DML_ELEMENT_WISE_ADD_OPERATOR_DESC add = {&row, &row, &row};
        DML_ACTIVATION_LEAKY_RELU_OPERATOR_DESC leaky = {&row, &row, 0.5f};
        ComPtr<IDMLOperator> operators[] = {engine.product(), engine.create(DML_OPERATOR_ELEMENT_WISE_ADD, &add),
                                            engine.create(DML_OPERATOR_ACTIVATION_LEAKY_RELU, &leaky)};
        float bias[] = {1, -20};
        DML_CONSTANT_DATA_GRAPH_NODE_DESC constant = {bias, sizeof bias, "bias"};
        DML_OPERATOR_GRAPH_NODE_DESC steps[3];
        DML_GRAPH_NODE_DESC nodes[4];
        for (int n = 0; n < 3; n++) nodes[n] = {DML_GRAPH_NODE_TYPE_OPERATOR, &(steps[n] = {operators[n].Get(), ""})};
        nodes[3] = {DML_GRAPH_NODE_TYPE_CONSTANT, &constant};
        DML_INPUT_GRAPH_EDGE_DESC x = {0, 0, 0, "x"}, w = {1, 0, 1, "W"};
        DML_OUTPUT_GRAPH_EDGE_DESC y = {2, 0, 0, "y"};
        DML_INTERMEDIATE_GRAPH_EDGE_DESC inner[] = {{0, 0, 1, 0, ""}, {3, 0, 1, 1, ""}, {1, 0, 2, 0, ""}};
        DML_GRAPH_EDGE_DESC inputs[] = {{DML_GRAPH_EDGE_TYPE_INPUT, &x}, {DML_GRAPH_EDGE_TYPE_INPUT, &w}};
        DML_GRAPH_EDGE_DESC output = {DML_GRAPH_EDGE_TYPE_OUTPUT, &y}, edges[3];
        for (int n = 0; n < 3; n++) edges[n] = {DML_GRAPH_EDGE_TYPE_INTERMEDIATE, &inner[n]};
        DML_GRAPH_DESC graph = {2, 1, 4, nodes, 2, inputs, 1, &output, 3, edges};
        OK(engine.dml->CompileGraph(&graph, DML_EXECUTION_FLAG_NONE, IID_PPV_ARGS(&op)));
    }
    Resource persistent = engine.initialize(op, {nullptr, engine.upload({1, 2, 3, 4})}), y = engine.buffer(8);
    engine.record(op, {engine.upload({1, 2}), nullptr}, {y}, persistent);
    CHECK(engine.download(y) == Floats{8, -5});
}

CASE(feature_support) {
    Engine engine;
    for (int type = 0; type < 15; type++) {
        DML_FEATURE_QUERY_TENSOR_DATA_TYPE_SUPPORT query = {DML_TENSOR_DATA_TYPE(type)};
        DML_FEATURE_DATA_TENSOR_DATA_TYPE_SUPPORT answer;
        OK(engine.dml->CheckFeatureSupport(DML_FEATURE_TENSOR_DATA_TYPE_SUPPORT, sizeof query, &query, sizeof answer,
                                           &answer));
        CHECK(bool(answer.IsSupported) == (type > DML_TENSOR_DATA_TYPE_UNKNOWN && type <= DML_TENSOR_DATA_TYPE_INT4));
    }
    DML_FEATURE_LEVEL levels[] = {DML_FEATURE_LEVEL_2_0, DML_FEATURE_LEVEL(0x7000), DML_FEATURE_LEVEL_6_4};
    DML_FEATURE_QUERY_FEATURE_LEVELS query = {3, levels};
    DML_FEATURE_DATA_FEATURE_LEVELS answer;
    OK(engine.dml->CheckFeatureSupport(DML_FEATURE_FEATURE_LEVELS, sizeof query, &query, sizeof answer, &answer));
    CHECK(answer.MaxSupportedFeatureLevel == DML_FEATURE_LEVEL_6_4);
}

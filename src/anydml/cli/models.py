"""The commands that take a model file. Their flags are spelt as DxDispatch spells them."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from anydml.cli import listings, onnx_flags
from anydml.cli.terminal import counted, fail, say, write
from anydml.dxdispatch.options import Options
from anydml.dxdispatch.reader import read_model
from anydml.dxdispatch.report import Report
from anydml.dxdispatch.runner import Runner
from anydml.dxdispatch.timing import Timing
from anydml.schema.feature_levels import FeatureLevel, feature_level, show_level

# DxDispatch's flags for Direct3D 12, PIX, and ONNX Runtime's optimiser and log, which have nothing to act on here.
IGNORED_SWITCHES = """
    --disable_custom_heaps --clear_shader_caches --disable_gpu_timeout --enable_dred --disable_background_processing
    --set_stable_power_state --disable_agility_sdk --print_hlsl_disassembly --xbox_allow_precompile --present_separator
"""
IGNORED_OPTIONS = """
    -q --queue_type --post_dispatch_barriers --max_gpu_time_measurements -c --pix_capture_type -o --pix_capture_name
    -l --onnx_graph_optimization_level -L --onnx_logging_level
"""

InputFolder = Annotated[
    Path | None, Option("--input_path", help="Where input files are looked for first. By default, beside the model.")
]
Level = Annotated[str | None, Option("--dml_feature_level", help="Refuse operators later than this, such as 3.0.")]


def _timing(short: str, long: str, help: str, least: int = 0) -> Any:
    return Option(short, long, help=help, min=least, max=2**32 - 1, metavar="N", rich_help_panel="Timing")


def run(
    model: Annotated[Path | None, Argument(help="A DxDispatch model file, or an ONNX model.")] = None,
    model_option: Annotated[Path | None, Option("-m", "--model", help="The model file, as an option.")] = None,
    adapter: Annotated[str, Option("-a", "--adapter", help="Part of a device's name or description.")] = "cpu",
    verify: Annotated[bool, Option("--verify", help="Compare each dispatch with the reference device.")] = False,
    explain: Annotated[bool, Option("--explain", help="Print each operator's kernels and scratch memory.")] = False,
    profile: Annotated[bool, Option("--profile", help="Print each kernel's time and share of its limit.")] = False,
    debug: Annotated[bool, Option("-d", "--debug", help="Refuse all that DirectML would refuse.")] = False,
    level: Level = None,
    input_folder: InputFolder = None,
    output_folder: Annotated[Path, Option("--output_path", help="The folder that writeFile writes in.")] = Path(),
    write_anywhere: Annotated[bool, Option("--write_anywhere", help="Let writeFile leave that folder.")] = False,
    print_commands: Annotated[bool, Option("--print_commands", help="Print a line around each command.")] = False,
    show_adapters: Annotated[bool, Option("-s", "--show_adapters", help="List the devices.")] = False,
    show_versions: Annotated[bool, Option("-S", "--show_dependencies", help="List the versions in use.")] = False,
    iterations: Annotated[int, _timing("-i", "--dispatch_iterations", "Timed iterations of each dispatch.")] = 1,
    repeats: Annotated[int, _timing("-r", "--dispatch_repeat", "Dispatches in each iteration.", least=1)] = 1,
    duration: Annotated[int | None, _timing("-t", "--milliseconds_to_run", "Iterate this long; overrides -i.")] = None,
    interval: Annotated[int, _timing("-I", "--dispatch_interval", "Least milliseconds between iterations.")] = 0,
    warmup: Annotated[int, _timing("-w", "--warmup_samples", "Iterations left out of the median.")] = 1,
    verbosity: Annotated[int, _timing("-v", "--timing_verbosity", "1 adds statistics, 2 every iteration.")] = 0,
    shapes: onnx_flags.Shapes = None,
    values: onnx_flags.Values = None,
    binding_shapes: onnx_flags.BindingShapes = None,
    by_name: onnx_flags.SizesByName = None,
    by_denotation: onnx_flags.SizesByDenotation = None,
    entries: onnx_flags.ConfigEntries = None,
    print_bindings: Annotated[
        bool, onnx_flags.onnx_option("-p", "--print_onnx_bindings", help="Print each tensor's type and shape.")
    ] = False,
    extensions: Annotated[bool, Option("-x", "--enable_ort_extensions", hidden=True)] = False,
    trace: Annotated[bool, Option("--enable_onnx_profiling", hidden=True)] = False,
    ignored_switch: Annotated[bool, Option(*IGNORED_SWITCHES.split(), hidden=True)] = False,
    ignored_option: Annotated[str, Option(*IGNORED_OPTIONS.split(), hidden=True)] = "",
) -> None:
    """Run a model file. DxDispatch's other flags are accepted and ignored."""
    if show_versions:
        listings.dependencies()
    if show_adapters:
        listings.devices()
    file = model or model_option
    if file is None and (show_versions or show_adapters):
        return
    if file is None or (model and model_option):
        fail("Give one model file, as in `anydml run model.json`.")

    report = Report(file)
    onnx = onnx_flags.parse_settings(
        shapes=shapes,
        values=values,
        binding_shapes=binding_shapes,
        sizes_by_name=by_name,
        sizes_by_denotation=by_denotation,
        config_entries=entries,
        loads_extensions=extensions,
        writes_trace=trace,
    )
    contents = read_model(report, input_folder, strict=debug, level=_parse_level(level), onnx=onnx)
    _print_diagnostics(report, err=True)
    if not report.error_count:
        device = listings.choose_device(adapter)
        say(f"Running on '{listings.describe_device(device)}'")
        timing = Timing(
            iterations=iterations,
            repeats=repeats,
            duration=duration,
            interval=interval,
            warmup=warmup,
            verbosity=verbosity,
        )
        options = Options(
            output_folder=output_folder,
            write_anywhere=write_anywhere,
            verify=verify,
            explain=explain,
            print_commands=print_commands,
            timing=timing,
            profile=profile,
            print_onnx_bindings=print_bindings,
        )
        Runner(contents, report, device, options, write).run()
        _print_diagnostics(report, err=True)
    raise typer.Exit(1 if report.error_count else 0)


def check(
    model: Annotated[Path, Argument(help="A DxDispatch model file, or an ONNX model.")],
    level: Level = None,
    input_folder: InputFolder = None,
    shapes: onnx_flags.Shapes = None,
    values: onnx_flags.Values = None,
    binding_shapes: onnx_flags.BindingShapes = None,
    by_name: onnx_flags.SizesByName = None,
    by_denotation: onnx_flags.SizesByDenotation = None,
) -> None:
    """Report all that DirectML would refuse in a model file, or that anydml cannot run in an ONNX model."""
    report = Report(model)
    onnx = onnx_flags.parse_settings(
        shapes=shapes,
        values=values,
        binding_shapes=binding_shapes,
        sizes_by_name=by_name,
        sizes_by_denotation=by_denotation,
    )
    contents = read_model(report, input_folder, strict=True, level=_parse_level(level), onnx=onnx)
    for name, found in contents.onnx_dispatchables.items():
        say(f"Dispatchable '{name}': an ONNX model")
        for declared in found.inputs.values():
            if declared.name not in found.model.body.constants:
                say(f"  Input '{declared.name}': {declared.type_name} {list(declared.shape or ())}")
    for name, dispatchable in contents.dispatchables.items():
        desc = dispatchable.desc
        say(f"Dispatchable '{name}': {desc.type_name}, since feature level {show_level(feature_level(desc))}")
    errors = report.error_count
    warnings = len(report.diagnostics) - report.error_count
    _print_diagnostics(report, err=False)
    say(f"{model}: {counted(errors, 'error')}, {counted(warnings, 'warning')}")
    raise typer.Exit(1 if errors else 0)


def _print_diagnostics(report: Report, err: bool) -> None:
    for diagnostic in report.diagnostics:
        say(diagnostic, err)
    report.diagnostics.clear()


def _parse_level(text: str | None) -> FeatureLevel | None:
    if text is None:
        return None
    found = re.fullmatch(r"(?:DML_FEATURE_LEVEL_)?(\d)(?:[._](\d)f?)?", text, re.IGNORECASE)
    if not found:
        fail(f"--dml_feature_level is '{text}'; expected a level such as 3.0.")
    return int(found[1]), int(found[2] or 0)

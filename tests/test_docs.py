"""The manual's examples run and print what it shows, and its links and paths lead somewhere.

A page's code blocks run in order, in one empty folder. The language of a block says how it is treated:

- `python` is executed, with the variables of the blocks before it.
- `text` directly after a `python` block is what that block prints.
- `sh` holds commands, and `console` holds commands after `$`, each followed by what it prints.
- A block whose first line is `// NAME` or `# NAME` is saved under that name. If it is `jsonc`, it is then run.

In printed output, three dots stand for whatever varies by machine. The tests of the C library build the C++ examples,
and those of the crate run the page on Rust.
"""

import doctest
import os
import re
import subprocess
import sys
import textwrap
import tomllib
from dataclasses import dataclass
from pathlib import Path

import onnx
import pytest

from tests.support.c_programs import compiler
from tests.support.paths import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
PAGES_RUN_HERE = [page for page in PAGES if page.name != "rust.md"]
FENCED_BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)

# Other commands install packages, build C programs, train, or run the tests or benchmarks. The C programs and the
# training scripts have tests of their own.
QUICK_COMMANDS = ("anydml ", "python -m anydml", "python examples/pronounce.py", "cc main.c", "cmake ", "cargo ")

# Stand-ins for the user's files that the manual's commands name. The last model has the inputs of Silero's model.
ONNX_MODELS = {
    "model.onnx": "m (float[batch, 2] input) => (float[batch, 2] output) { output = Neg(input) }",
    "streaming.onnx": """m (float[1, 4] x, float[1, 4] state) => (float[1, 4] y, float[1, 4] next_state) {
            next_state = Add(x, state)
            y = Tanh(next_state)
        }""",
    "silero_vad.onnx": """m (float[batch, samples] input, float[2, batch, 128] state, int64 sr)
        => (float[batch, samples] output, float[2, batch, 128] next_state) {
            rate = Cast <to = 1> (sr)
            output = Div(input, rate)
            next_state = Tanh(state)
        }""",
}
SCRIPTS = {
    "your_script.py": "from onnxruntime import InferenceSession; assert 'anydml' in InferenceSession.__module__",
    "your_sample.py": "from pydirectml import GraphBuilder; assert 'anydml' in GraphBuilder.__module__",
}


@dataclass(frozen=True)
class CodeBlock:
    language: str
    code: str
    first_line: int
    directly_after_python: bool


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def text_of(page):
    return page.read_text(encoding="utf-8")


def prose_of(page):
    return FENCED_BLOCK.sub("", text_of(page))


def code_blocks(page):
    text = text_of(page)
    blocks = []
    previous = None
    for match in FENCED_BLOCK.finditer(text):
        is_adjacent = previous is not None and not text[previous.end() : match.start()].strip()
        blocks.append(
            CodeBlock(
                language=match[1],
                code=textwrap.dedent(match[2]),
                first_line=text.count("\n", 0, match.start(2)) + 1,
                directly_after_python=is_adjacent and previous[1] == "python",
            )
        )
        previous = match
    return blocks


def commands_in(block):
    """Each command with the output that the manual shows for it, or with None."""
    if block.language == "console":
        return re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block.code, re.MULTILINE)
    return [(line, None) for line in block.code.replace("\\\n", " ").splitlines()]


def assert_matches(printed, shown):
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    assert doctest.OutputChecker().check_output(shown, printed, flags), f"The manual shows\n{shown}\nfor\n{printed}"


def run_command(command, shown=None):
    if (program := command.split()[0]) in ("cc", "cmake", "cargo"):
        compiler(program)
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "ANYDML_CACHE_DIR": str(Path("kernels").absolute()),  # One of the examples clears the cache.
    }
    result = subprocess.run(command, shell=True, env=environment, capture_output=True, text=True)
    shows_an_error = shown is not None and ": error: " in shown
    assert result.returncode == (1 if shows_an_error else 0), f"{command}\n{result.stdout}{result.stderr}"
    if shown is not None:
        assert_matches(result.stdout, shown)


@pytest.fixture
def users_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("examples").symlink_to(ROOT / "examples")
    for name, script in SCRIPTS.items():
        Path(name).write_text(script)
    for name, graph in ONNX_MODELS.items():
        onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> {graph}'), name)


@pytest.mark.filterwarnings("ignore:RESAMPLE_GRAD", "ignore:.*ONNX export", "ignore:::torch.*")
@pytest.mark.usefixtures("users_folder")
@pytest.mark.parametrize("page", list(filter(code_blocks, PAGES_RUN_HERE)), ids=name_of)
def test_examples_run(page, request, capsys):
    if name_of(page) == "docs/gpu.md":
        request.getfixturevalue("cuda")
    variables = {}
    for block in code_blocks(page):
        if block.language == "python":
            capsys.readouterr()
            padding = "\n" * (block.first_line - 1)  # A traceback then points at the right line of the page.
            exec(compile(padding + block.code, str(page), "exec"), variables)
        elif block.language == "text" and block.directly_after_python:
            assert_matches(capsys.readouterr().out, block.code)
        elif block.language in ("sh", "console"):
            for command, shown in commands_in(block):
                if command.startswith(QUICK_COMMANDS):
                    run_command(command, shown)
        elif named := re.match(r"(?://|#) (\S+)\n", block.code):
            Path(named[1]).parent.mkdir(exist_ok=True)
            Path(named[1]).write_text(block.code)
            if block.language == "jsonc":
                run_command(f"anydml run {named[1]}")


def anchors_of(page):
    """The anchors that GitHub gives the page's headings."""
    anchors = set()
    for heading in re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE):
        slug = re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")
        anchor = slug
        repeats = 0
        while anchor in anchors:
            repeats += 1
            anchor = f"{slug}-{repeats}"
        anchors.add(anchor)
    return anchors


def links_of(page):
    """Each relative link, as the file that it leads to and its anchor, which may be empty."""
    prose = re.sub(r"`[^`]*`", "code", prose_of(page))
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", prose):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_and_their_anchors_resolve(page):
    broken = []
    for file, anchor in links_of(page):
        if not file.exists() or (anchor and anchor not in anchors_of(file)):
            broken.append(f"{file}#{anchor}")
    assert not broken


def test_every_page_is_reached_from_the_readme():
    reached = set()
    waiting = [ROOT / "README.md"]
    while waiting:
        page = waiting.pop().resolve()
        if page not in reached:
            reached.add(page)
            waiting += [file for file, _ in links_of(page) if file.suffix == ".md" and file.exists()]
    assert not {page.resolve() for page in PAGES} - reached


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_files_extras_and_make_targets_that_are_named_exist(page):
    inline_code = re.findall(r"`([^`]+)`", prose_of(page))
    code = "\n".join([*inline_code, *(block.code for block in code_blocks(page))])

    paths = re.findall(r"(?<![\w/.])(?:bench|docs|examples|src|tests|tools)/[\w./*-]*[\w*]", code)
    saved = re.findall(r"^(?://|#) (\S+)$", code, re.MULTILINE)  # These are the user's files.
    assert not [path for path in paths if path not in saved and not any(ROOT.glob(path))]

    extras = {extra for names in re.findall(r'"\.\[([\w,]+)\]"', code) for extra in names.split(",")}
    assert extras <= tomllib.loads(text_of(ROOT / "pyproject.toml"))["project"]["optional-dependencies"].keys()

    targets = set(re.findall(r"^(?:\$ )?make ([\w-]+)", code, re.MULTILINE))
    assert targets <= set(re.findall(r"^([\w-]+):", text_of(ROOT / "Makefile"), re.MULTILINE))

"""Programs that were written against a release compile against today's library, and run on it."""

import re

import pytest

from tests.released.releases import assert_kept
from tests.support.tree import BUILD

# Each has a number of ranks, a program and the program's argument.
CASES = [
    (3, "collectives.c"),
    (2, "methods.cpp"),
    (3, "quorum.c", "all"),
    (3, "values.c", "specials"),
    (3, "values.c", "in_background"),
    (2, "conduct.c", "bad_arguments"),
    (1, "conduct.c", "signals"),
    (4, "conduct.c", "several_communicators"),
    (2, "conduct.c", "forked_child"),
    (2, "conduct.c", "process_is_untouched"),
    (3, "conduct.c", "aborted"),
]
WITH_QUORUMS = ("methods.cpp", "quorum.c")

each_build = pytest.mark.parametrize("recompiled", [False, True], ids=["old binary", "recompiled"])


@pytest.fixture
def header(release):
    """The release's weir.h, without its comments."""
    return re.sub(r"(?s)/\*.*?\*/", "", (release.folder / "include/weir/weir.h").read_text())


@pytest.fixture
def symbols(run):
    def read(path, which):
        lines = run("nm", "--dynamic", which, path).stdout.splitlines()
        return {name for *_, name in map(str.split, lines) if name.startswith("weir_")}

    return read


@each_build
@pytest.mark.parametrize("case", CASES, ids=lambda case: " ".join(case[1:]))
def test_a_rank_passes_its_checks(launch, program, case, recompiled):
    world, name, *arguments = case
    ranks = launch(world, [program(name, recompiled), *arguments], {})
    assert ranks.stdout.count("passed on dpdk") == world, ranks


# Over UDP the ranks take part of the work: in shared memory, or else on their own tree.
@pytest.mark.parametrize(
    ("case", "reproducible"),
    [(case, 0) for case in CASES] + [(case, 1) for case in CASES if case[1] not in WITH_QUORUMS],
    ids=str,
)
def test_an_old_binary_passes_with_ranks_trees(launch, program, case, reproducible):
    world, name, *arguments = case
    env = {"WEIR_RANK_TREES": "auto", "WEIR_TRANSPORT": "udp", "WEIR_REPRODUCIBLE": reproducible}
    ranks = launch(world, [program(name), *arguments], env)
    assert ranks.stdout.count("passed on udp") == world, ranks


@each_build
def test_the_cpp_wrapper(launch, program, recompiled):
    ranks = launch(2, [program("wrapper.cpp", recompiled)], {})
    assert ranks.stdout.startswith("1: broadcast: root is 7")


@each_build
def test_the_manuals_first_example(release, launch, compile_c, tmp_path, recompiled):
    source = tmp_path / "sum.c"
    source.write_text(
        re.search(r"(?s)```c\n(.*?)```", (release.source / "docs/api.md").read_text())[1]
    )
    example = compile_c(source, env=None if recompiled else release.library)
    assert "rank 3 of 4 has 4\n" in launch(4, [example], {}).stdout


def test_the_ranks_call_every_function(release, program, symbols):
    called = set().union(*(symbols(program(case[1]), "--undefined-only") for case in CASES))
    assert called == symbols(release.folder / "lib/libweir.so", "--defined-only")


def test_the_environment_chooses_an_old_binarys_library(release, program, run):
    """The other tests depend on this. It also shows that the soname is the same."""
    for env, folder in (({}, BUILD / "nic"), (release.library, release.folder / "lib")):
        assert f"=> {folder}/libweir.so." in run("ldd", program("values.c"), env=env).stdout


def test_every_symbol_is_still_exported(release, symbols):
    released = symbols(release.folder / "lib/libweir.so", "--defined-only")
    assert "weir_allreduce" in released
    assert released - symbols(BUILD / "nic/libweir.so", "--defined-only") == set()


def test_every_function_keeps_its_prototype(header, compile_c, tmp_path):
    """C refuses to declare a function again with another type."""
    prototypes = re.findall(r"(?m)^WEIR_API [^;]+;", header)
    assert len(prototypes) > 20
    source = tmp_path / "prototypes.c"
    source.write_text("\n".join(["#include <weir/weir.h>", *prototypes, "int main(void) {}"]))
    compile_c(source)


def test_constants_and_struct_layouts_are_kept(release, header, compile_c, run, tmp_path):
    """A struct may grow at its end, so the test compares fields and not whole sizes."""
    expressions = re.findall(r"\b(WEIR_\w+) = ", header)
    expressions += re.findall(r"#define (WEIR_\w+) \(?-?\d", header)
    expressions += [f"sizeof({name})" for name in re.findall(r"typedef enum (\w+)", header)]
    for struct, body in re.findall(r"typedef struct (\w+) \{([^}]+)\}", header):
        for kind, field, extent in re.findall(r"\s*([^;]+) (\w+)(\[\d+\])?;", body):
            own_type = f"__typeof__((({struct}*)0)->{field})"
            expressions.append(f"offsetof({struct}, {field})")
            expressions.append(f"__builtin_types_compatible_p({own_type}, {kind}{extent})")
    assert {"WEIR_BF16", "WEIR_MAX_TREES", "offsetof(weir_options, quorum)"} < set(expressions)

    prints = "".join(f'printf("%ld\\n", (long)({each}));\n' for each in expressions)
    source = tmp_path / "layout.c"
    source.write_text(f"#include <stdio.h>\n#include <weir/weir.h>\nint main(void) {{{prints}}}\n")

    def values(env):
        return dict(zip(expressions, run(compile_c(source, env=env)).stdout.split(), strict=True))

    assert_kept(values(release.library), values(None))

"""The types of values inside lists and maps, and conditions on them."""

import json
import random

import pytest
import yaml
from harness import shell
from kfp import dsl
from kfp.dsl import OutputPath
from workflows import dag, task, workflow

receive = shell("receive", 'printf %s "$config" >"$text"', config=dict, text=OutputPath(str))
mark = shell("mark", 'printf %s "$id $label" >"$out"', id=str, label=str, out=OutputPath(str))
SCALARS = [None, True, False, 0, -7, 2**53 + 1, 1.0, -3.0, 0.25, 1e-5, 1e22]
STRINGS = ["no", "None", "null", "1.0", "007", "on", "", "a, b", "(1", "é", "12:30", "true"]


def generate_value(generator, depth=0):
    kind = generator.choice(["scalar", "scalar", "list", "map"] if depth < 3 else ["scalar"])
    if kind == "scalar":
        return generator.choice(SCALARS + STRINGS)
    values = [generate_value(generator, depth + 1) for _ in range(generator.randrange(4))]
    return values if kind == "list" else {f"key{i}": value for i, value in enumerate(values)}


def generate_config(seed):
    generator = random.Random(seed)
    return {f"value{index}": generate_value(generator) for index in range(40)}


def assert_same_types(text, expected):
    assert json.dumps(json.loads(text), sort_keys=True) == json.dumps(expected, sort_keys=True)


@pytest.mark.parametrize("seed", range(3))
def test_a_given_value_keeps_its_types_in_every_notation(cogway, seed):
    config = generate_config(seed)
    # PyYAML leaves this string unquoted.
    in_yaml = yaml.safe_dump({"config": config}).replace("None", '"None"')
    pipeline = cogway.compile(receive)
    for options in (
        ["-p", f"config={json.dumps(config)}"],
        ["-p", f"config={config!r}"],
        ["--params", cogway.write("values.json", json.dumps({"config": config}))],
        ["--params", cogway.write("values.yaml", in_yaml)],
    ):
        assert_same_types(cogway.run(pipeline, *options).outputs["text"], config)


@pytest.mark.parametrize("channel", ["json", "repr", "executor output"])
def test_a_step_output_keeps_its_types(cogway, channel):
    config = generate_config(channel)
    reported = json.dumps({"parameterValues": {"made": config}})
    text = {"json": json.dumps(config), "repr": repr(config), "executor output": reported}[channel]
    source = cogway.write("output", text)

    @dsl.container_component
    def make(made: OutputPath(dict)):
        path = "{{$.outputs.output_file}}" if channel == "executor output" else made
        return dsl.ContainerSpec("alpine", ["cp", str(source), path])

    @dsl.pipeline
    def pipeline() -> str:
        return receive(config=make().output).output

    assert_same_types(cogway.run(pipeline).outputs["Output"], config)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{amp: no}", 'Write false, or "no" for a string'),
        ("{amp: [On]}", "Write true"),
        ("{steps: 10_000}", "Write 10000"),
        ("{id: 007}", "leading zeros"),
        ("{betas: (0.9, 0.999)}", "[brackets]"),
        ("{clip: .inf}", "finite"),
        ('{"clip": Infinity}', "finite"),
        ("{seed: 123456789012345678901234567890}", "64 bits"),
        ("{lr:0.1}", "has no value"),
    ],
)
def test_an_ambiguous_value_is_rejected(cogway, text, expected):
    pipeline = cogway.compile(receive)
    file = cogway.write("values.yaml", f"# values\nconfig: {text}")
    for options, location in (["-p", f"config={text}"], "-p "), (["--params", file], "yaml:2:"):
        [error] = cogway.check(pipeline, *options, status=2).errors
        assert expected in error["message"]
        assert location in error["message"]


def test_what_python_and_yaml_read_differently_is_rejected(cogway):
    file = cogway.write("values.yaml", "config:\n  depth: None")
    [error] = cogway.check(receive, "--params", file, status=2).errors
    assert "values.yaml:2:10: the value None is ambiguous. Write null" in error["message"]
    [error] = cogway.check(receive, "-p", r"config={'separator': '\t'}", status=2).errors
    assert "double quotes" in error["message"]


def test_loop_items_and_collected_floats_keep_their_types(cogway):
    halve = shell("halve", 'echo "$(($count / 2))" >"$half"', count=float, half=OutputPath(float))
    gather = shell("gather", 'printf %s "$all" >"$text"', all=list, text=OutputPath(str))

    @dsl.pipeline
    def pipeline() -> str:
        with dsl.ParallelFor([{"count": 4.0}]) as item:
            receive(config=item)
            halves = halve(count=item.count)
        return gather(all=dsl.Collected(halves.output)).output

    result = cogway.run(pipeline)
    assert result.outputs == {"Output": "[2.0]"}
    assert result.step("receive")["outputs"] == {"text": '{"count":4.0}'}


CONDITIONS = {
    "enabled": lambda item, _limit: item.enabled == True,  # noqa: E712
    "not disabled": lambda item, _limit: item.enabled != False,  # noqa: E712
    "ten layers": lambda item, _limit: item.layers == 10,
    "deep": lambda item, _limit: item.layers > 9,
    "within limit": lambda item, limit: item.layers <= limit,
    "rate one": lambda item, _limit: item.rate == 1,
    "slow": lambda item, _limit: item.rate < 1e-3,
    "version": lambda item, _limit: item.version == "1.10",
    "quoted": lambda item, _limit: item.version == 'it\'s "new"',
}


def test_a_condition_on_a_field_takes_the_branch_that_python_would(cogway):
    generator = random.Random(0)
    items = [
        {
            "enabled": generator.choice([True, False]),
            "layers": generator.choice([2, 9, 10, 100]),
            "rate": generator.choice([1, 1.0, 0.5, 1e-5]),
            "version": generator.choice(["1.1", "1.10", 'it\'s "new"']),
            "id": f"item{index}",
        }
        for index in range(10)
    ]

    @dsl.pipeline
    def pipeline(items: list, limit: int = 9):
        with dsl.ParallelFor(items) as item:
            for name, condition in CONDITIONS.items():
                with dsl.If(condition(item, limit)):
                    mark(id=item.id, label=name)

    steps = cogway.run(pipeline, "-p", f"items={json.dumps(items)}").steps.values()
    actual = {step["outputs"]["out"] for step in steps if "out" in (step["outputs"] or {})}
    assert actual == {
        f"{item['id']} {name}"
        for item in items
        for name, condition in CONDITIONS.items()
        if condition(type("Item", (), item), 9)
    }


@pytest.mark.parametrize(
    ("comparison", "expected"),
    [
        ('"{{item.on}}" == "True"', ["SUCCEEDED", "SKIPPED"]),
        ('"False" != "{{item.on}}"', ["SUCCEEDED", "SKIPPED"]),
        ('"{{item.rate}}" == "1"', ["SUCCEEDED", "SKIPPED"]),
        ('"{{item.rate}}" == "2.0"', ["SKIPPED", "SUCCEEDED"]),
    ],
)
def test_a_v1_condition_on_a_field(cogway, comparison, expected):
    items = json.dumps([{"on": True, "rate": 1.0}, {"on": False, "rate": 2}])
    loop = task("train", withParam=items, when=comparison)
    file = workflow(
        cogway,
        dag("main", loop),
        {"name": "train", "container": {"image": "alpine", "command": ["true"]}},
    )
    states = cogway.run(file).states
    assert [states[f"train[{index}]"] for index in range(2)] == expected

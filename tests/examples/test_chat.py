"""examples/chat."""

import json
import math
import shutil


def curves(cogway, step):
    return {each["name"]: each for each in cogway.show("last", step).json["results"]["curves"]}


def test_it_learns_to_answer_about_people_it_has_only_read_of(cogway, example):
    folder = example("chat")
    run = cogway.run("pipeline.py", runtime=None, timeout=None)

    scores = cogway.show("last", "record").json["metrics"]
    assert scores["untrained_exact"] == 0
    # One who has only the form of an answer guesses one in eight.
    assert run.outputs["exact"] == scores["sft_exact"] > 0.6
    assert scores["sft_loss"] < scores["pretrain_loss"] / 4
    assert scores["sft_loss"] < scores["untrained_loss"] / 10

    for stage in ("pretrain", "midtrain", "sft"):
        found = curves(cogway, stage)
        last = run.json["parameters"][f"{stage}_steps"]
        assert found["loss"]["x"] == list(range(10, last + 1, 10))
        assert (found["held_out_loss"]["x"][0], found["held_out_loss"]["x"][-1]) == (0, last)
    first, *_, final = curves(cogway, "pretrain")["held_out_loss"]["y"]
    assert final < first / 4

    def local(output):
        return folder / run.outputs[output]["uri"].replace("gs://my-chat-bucket", "bucket")

    assert "| sft |" in local("report").read_text()
    assert json.loads((local("model") / "config.json").read_text())["num_hidden_layers"] == 2
    assert (local("model") / "chat_template.jinja").exists()

    [texts] = folder.glob("bucket/**/texts.jsonl")
    held_out = texts.with_name("texts-held-out.jsonl").read_text().splitlines()
    assert set(held_out).isdisjoint(texts.read_text().splitlines())

    assert cogway.run("pipeline.py", runtime=None).executed == set()
    plan = cogway.check("pipeline.py", "-p", "sft_steps=7", runtime=None).json
    assert [each for each in plan["findings"] if each["severity"] != "note"] == []
    shorter = cogway.run("pipeline.py", "-p", "sft_steps=7", runtime=None, timeout=None)
    assert shorter.executed == {"custom-training-job-3", "model-of-3", "report", "record"}

    shutil.rmtree(folder / "bucket/jobs")
    assert not cogway.check("pipeline.py", runtime=None).step("custom-training-job")["cached"]


def test_questions_that_fill_the_context_are_left_out(cogway, example):
    folder = example("chat")
    questions = [f"{n}?" + " Why?" * (30 if n % 100 < 90 else 0) for n in range(300)]
    answer = {"role": "assistant", "content": "Yes."}
    rows = [{"messages": [{"role": "user", "content": each}, answer]} for each in questions]
    cogway.write("chats.jsonl", "\n".join(map(json.dumps, rows)))
    options = [f"-p{stage}_steps=1" for stage in ("pretrain", "midtrain", "sft")]
    cogway.run("pipeline.py", f"-pchats={folder}/chats.jsonl", *options, runtime=None, timeout=None)
    assert "chats.jsonl: 10 of 100 have an answer" in cogway.logs("sft")
    assert all(map(math.isfinite, curves(cogway, "sft")["held_out_loss"]["y"]))


def test_a_pattern_that_matches_nothing_fails_the_first_step(cogway, example):
    folder = example("chat")
    options = "-p", f"texts={folder}/absent/*.parquet"
    run = cogway.run("pipeline.py", *options, runtime=None, status=1, timeout=None)
    assert run.executed == {"download"}
    assert "no file matches" in cogway.logs("download")

import random
import re

import pytest
from rich.cells import cell_len

from synctop.settings import load_settings
from synctop.simulator.setup import Setup
from synctop.simulator.source import Simulation
from synctop.ui.canvas import Command
from synctop.ui.keys import COMMANDS, KEYS, VIEWS
from synctop.ui.place import Ref
from synctop.ui.theme import Look
from tests.support import shared, wait_for
from tests.ui.driving import Driver, live, replayed, simulated, simulation

SIZES = [(1, 1), (7, 3), (24, 8), (40, 70), (79, 23), (80, 24), (120, 12), (132, 33), (160, 48), (250, 70)]
# These change the session that the tests share, or write files.
POSTING = {"a", "z", "w", "u", "f", "s"}


def assert_whole(console):
    canvas = console.canvas
    assert {cell_len("".join(row)) for row in canvas.glyphs} == {canvas.width}
    assert {len(row) for row in canvas.glyphs + canvas.inks} == {canvas.width}


def straggler(session):
    return next(incident for incident in session.history.at().diagnosis.incidents if incident.kind == "straggler")


@pytest.mark.parametrize("size", SIZES, ids=str)
def test_every_view_fits_every_size(tour, size):
    console = Driver(tour, size)
    for view in "1234567":
        for key in (view, "down", "right", "m", "enter", "?", "escape", "escape"):
            assert_whole(console.press(key))


@pytest.mark.parametrize("seed", range(3))
def test_no_order_of_keys_clicks_and_sizes_breaks_it(tour, past_fault, seed):
    chance = random.Random(seed)
    keys = [name for name in COMMANDS if name not in POSTING]
    for session in (tour, past_fault):
        console = Driver(session)
        for _ in range(120):
            luck = chance.random()
            if luck < 0.08:
                console.do(Command("resize", (chance.randrange(1, 200), chance.randrange(1, 60))))
            elif luck < 0.25:
                console.do(Command("click", tuple(chance.randrange(side) for side in console.size)))
            elif (key := chance.choice(keys)) in ("/", "g", ":", "ctrl+p"):
                console.answer(key, chance.choice(["gpu00", "user1", "[", "-2m", "job", "99:99", ""]))
            else:
                console.press(key)
            console.tick(0.2)
            assert_whole(console)


@pytest.mark.parametrize("size", [(80, 24), (160, 48)], ids=str)
def test_the_first_screen_says_what_is_wrong_where_and_what_to_do(tour, size):
    text, incident = " ".join(Driver(tour, size).text.split()), straggler(tour)
    assert "SIMULATED" in text
    assert incident.summary in text
    assert incident.advice in text
    assert f"▲ {incident.nodes[0]}" in text
    assert re.search(r"Reported busy \d+% Really working \d+% Losing [\d.]+ GPU-h an hour", text)
    for index in ("Coherence", "Delay", "Waves", "Hidden loss", "Feedback", "Energy"):
        assert re.search(rf"{index} [01]\.\d\d", text)


def test_the_ledger_agrees_with_the_headline(tour):
    text = Driver(tour).text
    assert re.search(r"Really working (\d+%)", text)[1] == re.search(r"■ working (\d+%)", text)[1]


def test_one_key_leads_to_the_evidence_and_another_to_the_gpu(tour):
    console, incident = Driver(tour, (160, 48)), straggler(tour)
    assert incident.evidence[0] in console.press("enter").text
    assert "peers' median" in console.text
    assert "software thermal slowdown" in console.press("enter").text
    assert console.page.selected == Ref("gpu", incident.gpus[0])
    assert console.press("escape", "escape").place.view == "Overview"


@pytest.mark.parametrize(
    ("key", "phrases"),
    [
        ("2", ["against its usual level", "Swing by period", "source", "A wave from", "usually"]),
        ("3", ["Owner", "user1", "Compute", "Storage read", "Fabric out", "Checkpoint"]),
        ("4", ["State", "Health", "straggler", "Clock held by", "PCI "]),
        ("5", ["Straggler", "Hidden idle", "GPU-h", "Temperature"]),
        ("6", ["kWh", "wasted", "GPU power", "Temperature", "Power swings between", "Hottest racks"]),
        ("7", ["rack01", "idle", "Scheduler", "Storage", "Compute", "Fabric", "Energy"]),
    ],
)
def test_each_view_holds_its_parts(tour, key, phrases):
    text = Driver(tour, (160, 48)).press(key).text
    assert [phrase for phrase in phrases if phrase not in text] == []


def test_merged_rows_show_the_worst_node():
    session = simulated("slow-gpu", nodes=64, onset_s=60)
    text = Driver(session, (80, 24)).text
    assert f"▲ {straggler(session).nodes[0]}" in text
    rows = re.findall(r" gpu\d+ +(?:\+(\d+))?", text.partition("Work by node")[2].partition("Straggler")[0])
    assert sum(1 + int(hidden or 0) for hidden in rows) == 64
    session.close()


def test_one_machine_has_a_row_for_each_gpu():
    session = simulated("hidden-idle", nodes=1, onset_s=20)
    text = Driver(session, (100, 30)).text
    assert re.search(r"work +owner +process +free mem +idle for", text)
    assert len(re.findall(r"GPU \d .*∘+ +0% +user\d .* GiB +\d+ min", text)) == 7
    session.close()


def test_a_real_run_opens_on_its_checkpoint_pauses():
    console = Driver(replayed(shared("real/training/h100x8-checkpoint-every-100.csv.gz")), (120, 24))
    row = next(line for line in console.text.split("\n") if "GPU 5" in line)
    assert len(re.findall(r"[▆▇][▂-▅]*▁+", row)) >= 7
    assert "checkpoint" in console.text
    assert "Compute" in console.press("3").text


@pytest.mark.parametrize(
    ("wanted", "nodes"), [("gpu003", ["gpu003"]), ("gpu[001-002]", ["gpu001", "gpu002"]), ("GPU008", ["gpu008"])]
)
def test_the_filter_takes_names_and_hostlists(tour, wanted, nodes):
    console = Driver(tour).press("4").answer("/", wanted)
    assert sorted(ref.name for ref in console.page.lanes[0]) == nodes
    assert len(console.press("escape").page.lanes[0]) == 8


def test_the_filter_takes_jobs_and_users(tour):
    job = tour.history.at().diagnosis.jobs[0]
    for wanted in (job.job, job.user):
        assert Driver(tour).press("3").answer("/", wanted).page.lanes == [[Ref("job", job.job)]]
    assert "Nothing matches nobody" in Driver(tour).answer("/", "nobody").text


def test_escape_cancels_a_prompt_and_what_was_typed_is_no_command(tour):
    console = Driver(tour).press("/", "q", "3", "escape")
    assert (console.place.view, console.scene.filter) == ("Overview", "")
    assert Command("quit") not in console.requests


def test_a_table_sorts_and_keeps_its_cursor_on_the_same_thing(tour):
    console = Driver(tour).press("4", "down", "down")
    chosen = console.page.selected
    console.click_on("Hottest")
    assert console.page.lanes[0][0].name == straggler(tour).nodes[0]
    assert console.page.selected == chosen


def test_the_mouse_changes_view_selects_and_opens(tour):
    console = Driver(tour).click_on("4 Nodes").click_on("gpu007")
    assert (console.page.selected, console.place.subject) == (Ref("node", "gpu007"), None)
    assert console.click_on("gpu007").place.subject == Ref("node", "gpu007")


def test_the_palette_runs_commands_and_finds_nodes(tour):
    assert Driver(tour).answer(":", "topo").place.view == "Topology"
    assert Driver(tour).answer(":", "node gpu006").place.subject == Ref("node", "gpu006")
    assert "Nothing matches" in Driver(tour).press(":", *"xyzzy").text


def test_help_explains_the_cursor_and_lists_every_key_on_a_small_screen(tour):
    text = Driver(tour, (80, 24)).press("?").text
    assert "Straggler: One GPU or node is slow" in text
    assert [key.text for key in KEYS if key.text not in text and key.text not in VIEWS] == []
    assert "Hidden loss (HCL)" in Driver(tour).click_on("Hidden loss").press("?").text


def test_the_resonance_cursor_gives_exact_values_in_any_metric(tour):
    console = Driver(tour).press("2", "m", "i", "i", "i", "i")
    assert "last 1 min" in console.text
    node, shown = re.search(r"(gpu\d+) at [\d:]+: power ([\d.]+) kW", console.text).groups()
    scene = console.scene
    true_w = scene.history.nodes("power_w", scene.time - 5, scene.analysed_until).values[-1, scene.node_slots[node]]
    assert float(shown) == pytest.approx(true_w / 1000, abs=0.01)
    assert "swings by ±" in console.press("right", "right").text
    assert "last 24 h" in console.press(*"o" * 20).text


def test_energy_is_priced_from_the_settings(tmp_path):
    (tmp_path / "costs.toml").write_text('[costs]\nkwh = 2\ncurrency = "EUR"\n')
    session = live(simulation("steady", nodes=2, onset_s=10), load_settings(tmp_path / "costs.toml"))
    kwh, money = re.search(r"used ([\d.]+) kWh \(([\d.]+) EUR\)", Driver(session).press("6").text).groups()
    assert float(money) == pytest.approx(2 * float(kwh), abs=0.02)
    session.close()


def test_plain_terminals_get_only_ascii_with_nothing_lost(tour):
    console = Driver(tour, (160, 48), Look(0, ascii=True))
    for keys in ("1", "2", "3", "4", "5", "6", "7", "1[?"):
        text = console.press(*keys).text
        assert text.isascii()
        assert not re.search(r"\?\?|\d ?\?", text.replace("  ? help", ""))
    assert re.search(r"\d\d C\b", console.press("1").text)


def test_on_a_large_cluster_plots_follow_the_view():
    session = live(Simulation(Setup("steady", nodes=130, duration_s=30)))
    console = Driver(session, (160, 48)).press("4", "enter")
    assert "Clock held by" in console.text
    assert "reading…" in console.text
    wait_for(lambda: console.tick(0) or "reading…" not in console.text)
    assert "peers' median" in console.text
    session.close()

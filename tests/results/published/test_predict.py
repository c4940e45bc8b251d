"""The tables come from a step of 0.2 s of computing, and then a ring's communication: none of it overlaps."""

from pathlib import Path

import pytest

HEAD = "model,device,devices,devices_per_node,batch_per_device,samples_per_second\n"


def speed(devices, compute=0.2, between=0.1):
    nodes = -(-devices // 4)
    return 32 * devices / (compute + 0.01 * (devices > 1) + between * 2 * (nodes - 1) / nodes)


def table(counts, device="K80", **times):
    return "".join(f"net,{device},{count},{min(count, 4)},32,{speed(count, **times):.2f}\n" for count in counts)


def test_more_devices_are_predicted_better_than_by_keeping_the_efficiency(predicted):
    found = predicted(HEAD + table([1, 2, 4, 8, 16]), "--devices", "64")
    assert list(found)[:5] == ["model", "devices", "samples_per_second", "low", "high"]
    (row,) = found.itertuples()
    assert row.low < speed(64) < row.high < 1.4 * row.low
    assert row.naive_samples_per_second == pytest.approx(4 * speed(16), rel=1e-4)
    assert abs(row.samples_per_second - speed(64)) < abs(row.naive_samples_per_second - speed(64))
    assert row.held_out_points == 2
    assert row.held_out_naive_error == pytest.approx(
        (2 * speed(4) / speed(8) + 4 * speed(4) / speed(16)) / 2 - 1, rel=1e-3
    )


def test_one_node_gives_a_wide_range_and_names_the_cell_that_would_settle_it(predicted):
    inside, beyond = predicted(HEAD + table([1, 2, 4]), "--devices", "3,16").itertuples()
    assert inside.high < 1.15 * inside.low
    assert beyond.high > 2 * beyond.low
    assert "only one node was measured" in beyond.note
    assert beyond.settled_by == "a `measure: network` cell on 8 devices"


def test_faster_devices_gain_little_where_communication_rules_and_a_faster_network_gains_much(predicted):
    text, flags = HEAD + table([1, 2, 4, 8, 16], between=1), ("--devices", "16")
    (compute,) = predicted(text, *flags, "--compute-speedup", "4").itertuples()
    (network,) = predicted(text, *flags, "--network-speedup", "2").itertuples()
    assert compute.low < speed(16, 0.05, 1) < compute.high < compute.naive_samples_per_second / 2
    assert network.low < speed(16, 0.2, 0.5) < network.high
    assert network.low > 1.4 * speed(16, 0.2, 1)


def test_a_device_s_own_row_wins_over_the_file_and_measured_speeds_over_data_sheets(predicted):
    def one_device(text, name):
        return predicted(text, "--devices", "1", "--device", name).iloc[0]

    text = HEAD + table([1, 2])
    assert one_device(text + table([1], "Tesla V100-SXM2", compute=0.1), "V100")["samples_per_second"] == pytest.approx(
        320, rel=0.01
    )
    Path("config").mkdir()
    Path("config/devices.yaml").write_text("mine: {tflops: 43.7, memory_gb_per_second: 2400}")
    row = one_device(text, "Mine")
    assert (row["samples_per_second"], "data sheets alone" in row["note"]) == (pytest.approx(1600, rel=0.03), True)
    Path("config/devices.yaml").write_text("mine: {tflops: 43.7, speeds: {my run: {net: {16: 400, 64: 900}}}}")
    assert one_device(text, "mine")["samples_per_second"] == pytest.approx(600, rel=0.03)


def test_a_device_with_one_row_borrows_the_communication_of_another(predicted):
    found = predicted(HEAD + table([1, 2, 4, 8], between=1) + table([1], "P100", compute=0.1), "--devices", "8")
    row = found.set_index("device").loc["P100"]
    assert row["low"] < speed(8, 0.1, 1) < row["high"] < 1.6 * row["low"]


def test_another_batch_follows_the_one_device_rows(predicted):
    text = HEAD + "".join(f"net,K80,1,1,{batch},{batch / (0.1 + batch / 100):.2f}\n" for batch in (8, 16, 64))
    assert predicted(text, "--devices", "1", "--batch", "32")["samples_per_second"][0] == pytest.approx(
        32 / 0.42, rel=0.03
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--device", "Z80"], 'unknown device "Z80"'),
        (["--device", "A100"], "name it with measured_on"),
        (["--batch", "64"], "add a column batch_per_device"),
        (["--network-gbits", "100"], "needs a network cell"),
    ],
)
def test_a_what_if_without_its_facts_is_refused(predicted, flags, message):
    assert message in predicted("GPUs,speed\n1,10\n2,19", *flags)

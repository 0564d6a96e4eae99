"""sysfs trees of machines that are not at hand, with the formats of Linux 6.12's drivers."""

import json

X86 = {"event": "0-7", "umask": "8-15", "edge": "18", "inv": "23", "cmask": "24-31"}
INTEL = {
    **X86,
    "pc": "19",
    "any": "21",
    "in_tx": "32",
    "in_tx_cp": "33",
    "offcore_rsp": "config1:0-63",
    "ldlat": "config1:0-15",
    "frontend": "config1:0-23",
}
INTEL_UNCORE = {**X86, "thresh": "24-31"}
TOPDOWN = {
    "slots": "event=0x00,umask=0x4",
    **{
        f"topdown-{name}": f"event=0x00,umask={0x80 + index:#x}"
        for index, name in enumerate(
            [
                "retiring",
                "bad-spec",
                "fe-bound",
                "be-bound",
                "heavy-ops",
                "br-mispredict",
                "fetch-lat",
                "mem-bound",
            ]
        )
    },
}


def add_pmu(root, name, type_, formats, events=None, **files):
    folder = root / name
    contents = {
        "type": type_,
        **files,
        **{f"format/{term}": bits if ":" in bits else f"config:{bits}" for term, bits in formats.items()},
        **{f"events/{event}": terms for event, terms in (events or {}).items()},
    }
    for file, text in contents.items():
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).write_text(f"{text}\n")
    return root


def write_table(folder, *entries, name="table.json"):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(json.dumps(entries, indent=1))
    return folder


def _x86_devices(root):
    add_pmu(root, "software", 1, {})
    add_pmu(
        root, "msr", 9, {"event": "0-63"}, {"tsc": "event=0x00", "aperf": "event=0x01", "smi": "event=0x04"}
    )
    energy = {f"energy-{name}": f"event={code}" for code, name in enumerate(["cores", "pkg", "ram"], 1)}
    energy |= {"energy-pkg.scale": "2.3283064365386962890625e-10", "energy-pkg.unit": "Joules"}
    return add_pmu(root, "power", 11, {"event": "0-7"}, energy, cpumask="0")


def _intel_devices(root):
    for type_, (name, states) in enumerate({"core": (1, 3, 6, 7), "pkg": (2, 3, 6, 7, 8, 9, 10)}.items(), 12):
        residencies = {f"c{state}-residency": f"event={state}" for state in states}
        add_pmu(root, f"cstate_{name}", type_, {"event": "0-63"}, residencies, cpumask="0")
    boxes = ["cbox_0", "cbox_1", "arb", "clock", "imc_free_running_0", "imc_free_running_1"]
    for type_, name in enumerate(boxes, 14):
        add_pmu(root, f"uncore_{name}", type_, INTEL_UNCORE, cpumask="0")
    reads = {
        "cas_count_read": "event=0x04,umask=0x03",
        "cas_count_read.scale": "6.103515625e-5",
        "cas_count_read.unit": "MiB",
    }
    for number in (0, 1, 10):
        add_pmu(root, f"uncore_imc_{number}", 20 + number, INTEL_UNCORE, reads, cpumask="0,28")
    return _x86_devices(root)


def skylake(root, aliases=None):
    events = {"mem-loads": "event=0xcd,umask=0x1,ldlat=3", "instructions": "event=0xc0", **(aliases or {})}
    transactions = {"cycles-t": "event=0x3c,in_tx=1", "cycles-ct": "event=0x3c,in_tx=1,in_tx_cp=1"}
    transactions |= {"tx-start": "event=0xc9,umask=0x1", "el-start": "event=0xc8,umask=0x1"}
    return add_pmu(_intel_devices(root), "cpu", 4, INTEL, events | transactions)


def icelake(root):
    return skylake(root, TOPDOWN)


def alderlake(root):
    shared = {**X86, "umask": "8-15,40-47", "pc": "19", "eq": "36"}
    shared |= {"offcore_rsp": "config1:0-63", "ldlat": "config1:0-15"}
    add_pmu(root, "cpu_core", 4, {**shared, "frontend": "config1:0-23"}, TOPDOWN, cpus="0-7")
    codes = {"retiring": 0xC2, "bad-spec": 0x73, "fe-bound": 0x71, "be-bound": 0x74}
    topdown = {f"topdown-{name}": f"event={code:#x}" for name, code in codes.items()}
    add_pmu(root, "cpu_atom", 10, {**shared, "snoop_rsp": "config1:0-63"}, topdown, cpus="8-15")
    return _intel_devices(root)


def zen4(root):
    add_pmu(root, "cpu", 4, {**X86, "event": "0-7,32-35"})
    add_pmu(root, "amd_df", 12, {"event": "0-7,32-37", "umask": "8-15,24-27"}, cpumask="0")
    slices = {
        "coreid": "42-44",
        "enallslices": "46",
        "enallcores": "47",
        "sliceid": "48-50",
        "threadmask": "56-57",
    }
    add_pmu(root, "amd_l3", 13, {"event": "0-7", "umask": "8-15", **slices}, cpumask="0,8")
    for number in (0, 1):
        add_pmu(root, f"amd_umc_{number}", 14 + number, {"event": "0-7", "rdwrmask": "8-9"}, cpumask="0")
    return _x86_devices(root)


def arm_core(root, name="armv8_pmuv3_0", type_=8, cpus="0-3"):
    events = {"inst_retired": "event=0x0008", "cpu_cycles": "event=0x0011"}
    formats = {"event": "0-15", "long": "config1:0", "rdpmc": "config1:1"}
    return add_pmu(root, name, type_, formats, events, cpus=cpus, **{"caps/slots": "0x00000005"})


def neoverse(root):
    mesh = {"type": "0-15", "eventid": "16-26", "bynodeid": "31", "nodeid": "32-47"}
    cycles = {"dtc_cycles": "type=0x3"}
    return add_pmu(arm_core(root), "arm_cmn_0", 12, mesh, cycles, cpumask="0", identifier="43c01")


def big_little(root):
    return arm_core(arm_core(root, "armv8_cortex_a55", 8, "0-3"), "armv8_cortex_a76", 9, "4-7")


def kunpeng(root):
    events = {
        "ddrc": {"flux_wr": "config=0x0", "flux_rd": "config=0x1"},
        "l3c": {"rd_cpipe": "config=0x0", "rd_hit_cpipe": "config=0x2"},
        "hha": {"rx_ops_num": "config=0x0", "sdir-lookup": "config=0x40"},
    }
    types = iter(range(20, 99))
    for cluster, cpu in ((1, 0), (3, 24), (11, 48)):
        for kind, aliases in events.items():
            for number in (0, 1):
                formats = {"event": "0-4" if kind == "ddrc" else "0-7"}
                add_pmu(
                    root, f"hisi_sccl{cluster}_{kind}{number}", next(types), formats, aliases, cpumask=cpu
                )
    add_pmu(root, "hisi_sicl0_cpa0", 99, {"event": "0-15"}, cpumask="0", identifier="0x00000030")
    # Its formulas name two events that only the kernel's driver defines.
    add_pmu(root, "armv8_pmuv3_0", 8, {}, {"l2i_cache": "event=0x27", "l2i_cache_refill": "event=0x28"})
    return arm_core(root)


def one_event(catalog, spec):
    (group,) = catalog.parse(spec)
    (event,) = group.events
    return event


def attr_of(catalog, spec):
    """The fields that are not 0."""
    (encoding,) = one_event(catalog, spec).encodings
    return {field: value for field, value in encoding.attr.items() if value}

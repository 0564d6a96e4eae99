"""Which of a CPU's own events count retired instructions or branches, and so repeat exactly."""

import os

_NAMES = frozenset(
    {
        *("instructions", "branches", "branch-instructions"),
        *("inst_retired.any", "inst_retired.any_p", "inst_retired.prec_dist", "br_inst_retired.all_branches"),
        *("instruction_retired", "instructions_retired", "branch_instructions_retired"),
        *("ex_ret_instr", "ex_ret_brn", "retired_instructions", "retired_branch_instructions"),
        *("inst_retired", "br_retired"),
        *("pm_inst_cmpl", "pm_run_inst_cmpl"),
    }
)
_CODES = {"x86": {0xC0}, "arm": {0x08, 0x21}}


def is_exact_name(name: str) -> bool:
    return name.lower().rpartition("::")[2].replace(":", ".") in _NAMES


def is_exact_code(config: int, pmu: str) -> bool:
    """For a raw code on a core PMU. Without a PMU's name to go by, it is this machine's."""
    machine = os.uname().machine if hasattr(os, "uname") else ""
    if pmu.startswith("arm") or (not pmu and machine.startswith(("aarch64", "arm"))):
        return config in _CODES["arm"]
    return machine in ("x86_64", "i686") and config in _CODES["x86"]

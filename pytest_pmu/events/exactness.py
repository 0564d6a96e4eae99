"""Which of a CPU's own events count retired instructions or branches, and so repeat exactly."""

from pytest_pmu.machine import architecture
from pytest_pmu.model import Kind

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


def kind_of_name(name: str) -> Kind:
    return "exact" if name.lower().rpartition("::")[2].replace(":", ".") in _NAMES else "varying"


def kind_of_code(config: int, pmu: str) -> Kind:
    """Whether a core PMU's raw code repeats exactly. An empty `pmu` stands for this machine's."""
    if pmu.startswith("arm") or (not pmu and architecture().startswith(("aarch64", "arm"))):
        return "exact" if config in (0x08, 0x21) else "varying"
    return "exact" if config == 0xC0 and architecture() in ("x86_64", "i686") else "varying"

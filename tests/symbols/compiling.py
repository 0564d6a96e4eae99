"""A small C library that spends 3:1 in two functions."""

import subprocess

# Each step waits for a multiplication, whose time is steady. That of a load after a store is not.
SOURCE = """\
static volatile unsigned long sink;

__attribute__((noipa)) static void heavy(long n) {
    for (unsigned long i = 0, x = sink; i < 3 * n; i++) sink = x = x * x + i;
}

__attribute__((noipa)) static void light(long n) {
    for (unsigned long i = 0, x = sink; i < n; i++) sink = x = x * x + i;
}

void work(long rounds) {
    while (rounds--) { heavy(100000); light(100000); }
}

int main(void) { work(400); return 0; }
"""
HEAVY_LOOP, LIGHT_LOOP = 4, 8


def compile_c(folder, *flags, source=SOURCE, name="libwork.so", file="work.c", compiler="cc"):
    (folder / file).write_text(source)
    kind = ["-shared", "-fPIC"] if name.endswith(".so") else []
    usual = ["-O1", "-g", "-falign-functions=64", "-fno-omit-frame-pointer", "-Wl,--build-id"]
    subprocess.run([compiler, *usual, *kind, *flags, file, "-o", name], cwd=folder, check=True)
    return folder / name


def file_offset(binary, function):
    """Where binutils finds the function's first instruction."""
    listing = subprocess.check_output(["objdump", "-dF", f"--disassemble={function}", binary], text=True)
    return int(listing.split(f"<{function}> (File Offset: ")[1].split(")")[0], 16)

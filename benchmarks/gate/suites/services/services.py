"""Work in threads, pools, sockets and other programs, whose time depends most on the machine's load."""

import asyncio
import hashlib
import http.client
import os
import queue
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor


def digest(size):
    return hashlib.sha256(bytes(size * 100_000)).digest()


def in_threads(size):
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(digest, [size] * 4))


def through_a_queue(size):
    jobs = queue.Queue(2)
    consumer = threading.Thread(target=lambda: list(iter(jobs.get, None)))
    consumer.start()
    for job in (*range(10 * size), None):
        jobs.put(job)
    consumer.join()


def in_a_new_pool(size):
    with ProcessPoolExecutor(2) as pool:
        return list(pool.map(digest, [size] * 4))


def in_a_program(size):
    subprocess.run(["head", "-c", f"{size}M", "/dev/zero"], stdout=subprocess.DEVNULL, check=True)


def in_a_python(size):
    subprocess.run([sys.executable, "-S", "-c", f"b'x' * {size} * 2_000_000"], check=True)


def asleep(size):
    time.sleep(size / 2000)


def in_tasks(size):
    async def gather():
        await asyncio.gather(*(asyncio.sleep(0.001) for _ in range(10 * size)))

    asyncio.run(gather())


def in_a_large_block(size):
    return len(b"x" * (size * 4_000_000))


def saved(path, size):
    with open(path, "wb") as file:
        file.write(bytes(size * 10_000))
        os.fsync(file.fileno())


def fetched(port, size):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request("GET", f"/{size}")
    body = connection.getresponse().read()
    connection.close()
    return body


def echoed(connection, size):
    for _ in range(5 * size):
        connection.sendall(b"ping")
        connection.recv(4)

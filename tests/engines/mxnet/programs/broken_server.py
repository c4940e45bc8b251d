"""Gives a parameter server an optimiser that raises, and prints the server's exit status."""

import operator
import os
import subprocess
import sys
import threading

import mxnet as mx

server_command = [sys.executable, "-m", "scalestudy.engines.mxnet.server"]
scheduler, server = (
    subprocess.Popen(server_command, env=os.environ | {"DMLC_ROLE": role}, stdout=subprocess.DEVNULL)
    for role in ("scheduler", "server")
)


def push():
    store, optimizer = mx.kv.create("dist_sync"), mx.optimizer.SGD()
    optimizer.lr_scheduler = operator.itemgetter(0)
    store.set_optimizer(optimizer)
    store.init(0, mx.nd.ones(2))
    store.push(0, mx.nd.ones(2))
    threading.Event().wait()


threading.Thread(target=push, daemon=True).start()
try:
    print(server.wait(timeout=90), flush=True)
finally:
    for process in (scheduler, server):
        process.kill()
    os._exit(0)  # The store would wait for its server.

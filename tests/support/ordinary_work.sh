# What ordinary scripts do that a seccomp filter could break. It runs in a folder of its own.
# Its arguments are a Python, and the port of a web server on the loopback.
set -euo pipefail
trap 'echo "failed: $BASH_COMMAND"' ERR
python=$1
port=$2
export HOME=$PWD

echo 'echo hello' > tool
chmod +x tool
./tool
mkdir -p tree/inner
cp -p tool tree/inner/
ln -s inner/tool tree/link
chmod -R g+w tree
tar --owner=1234 --group=1234 -cf tree.tar tree
mkdir unpacked
tar -xpf tree.tar -C unpacked
[ "$(stat -c %a unpacked/tree/inner/tool)" = "$(stat -c %a tree/inner/tool)" ]
cp -a tree copied
install -m 700 tool installed
sed -i s/hello/bye/ installed
[ "$(./installed)" = bye ]
ls -l > /dev/null

sleep 60 &
renice -n 19 -p $! > /dev/null
kill $!
wait $! || [ $? = 143 ]
timeout 0.01 sleep 60 || [ $? = 124 ]
set -m
sleep 60 | sleep 60 &
kill %%
wait $! || [ $? = 143 ]
set +m
ulimit -c 0

git init -q repository
cp -p tool repository/
git -C repository add tool
git -C repository -c user.name=a -c user.email=a@example.org commit -qm first
git clone -q repository clone
clone/tool

[ "$(curl -sS --noproxy '*' "http://localhost:$port/")" = served ]

"$python" -I - <<'PYTHON'
import asyncio, multiprocessing, os, shutil, signal, socket, subprocess, threading, venv

def pin_thread():
    os.sched_setaffinity(threading.get_native_id(), os.sched_getaffinity(0))
    pinned.set()

pinned = threading.Event()
threading.Thread(target=pin_thread).start()
assert pinned.wait(30)

aborting = multiprocessing.get_context("fork").Process(target=os.abort)
aborting.start()
aborting.join()
assert aborting.exitcode == -signal.SIGABRT

async def stop_child():
    child = await asyncio.create_subprocess_exec("sleep", "60")
    child.terminate()
    assert await child.wait() == -signal.SIGTERM

asyncio.run(stop_child())
assert socket.getaddrinfo("localhost", 80)
shutil.copytree("tree", "by-python", symlinks=True)
shutil.chown("by-python", os.getuid())
venv.create("environment", symlinks=True)
subprocess.run(["environment/bin/python", "-Sc", ""], check=True)
PYTHON

if command -v node > /dev/null; then
node - <<'NODE'
const assert = require("assert"), fs = require("fs"), { spawn } = require("child_process");
fs.copyFileSync("tool", "by-node");
fs.chmodSync("by-node", 0o700);
fs.truncateSync("by-node", 4);
assert.equal(fs.statSync("by-node").mode & 0o7777, 0o700);
const child = spawn("sleep", ["60"]);
child.on("exit", (_, signal) => assert.equal(signal, "SIGTERM"));
assert(child.kill());
NODE
fi

#!/busybox sh
# Process 1 of a guest. It mounts the system, adds the working tree, runs /job and powers off.
set -e
/busybox mkdir -p /bin /dev /system
/busybox --install -s /bin
export PATH=/bin
mount -t devtmpfs dev /dev
for module in /modules/*; do insmod "$module"; done
mount -t ext4 -o noinit_itable /dev/vda /system
tar -xf /dev/vdb -C /system

cd /system
mount --move /dev dev
mkdir dev/pts dev/shm
mount -t proc proc proc
mount -t sysfs sys sys
mount -t devpts -o gid=5,mode=620,ptmxmode=666 devpts dev/pts
mount -t tmpfs -o mode=1777 shm dev/shm
mount -t tmpfs -o mode=755 run run
ln -s /proc/self/fd dev/fd
ln -s fd/0 dev/stdin
ln -s fd/1 dev/stdout
ln -s fd/2 dev/stderr
hostname guest
ip link set lo up
echo 1 >proc/sys/kernel/yama/ptrace_scope

# The job writes to a pipe, as in CI. Its status has a port of its own, which no output can imitate.
exec switch_root /system /bin/sh -c '
    mkfifo -m 666 /run/output
    cat /run/output >"$(echo /dev/vport*p1)" &
    sh /job </dev/null >/run/output 2>&1
    status=$?
    timeout 10 tail --pid=$! --sleep-interval=0.1 --follow /dev/null
    echo $status >"$(echo /dev/vport*p2)"
    busybox poweroff -nf
'

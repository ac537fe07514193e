#!/usr/bin/env bash
# Usage: on_avx512.sh [--no-vnni] [NAME=VALUE...] PROGRAM [ARG...]
# Runs the program on one core of an emulated Ice Lake, or of a Skylake, prints its output and
# exits with its status. qemu lacks AVX-512, so Bochs boots Debian's kernel. The guest has 1 GiB,
# no network, and no files but the program and its libraries. Expect it to be very slow.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
build=$root/build
# shellcheck source=cmake/setup.sh
source "$root/cmake/setup.sh"

cpu=corei7_icelake_u
if [[ ${1:-} == --no-vnni ]]; then
  cpu=corei7_skylake_x
  shift
fi

kernel=$build/toolchains/vmlinuz
clock_khz=100000
kernel_options=(
  console=ttyS0 quiet TERM=dumb LD_LIBRARY_PATH=/libraries
  # A panic ends in a triple fault, which stops Bochs.
  panic=-1 reboot=triple
  # Features that Bochs 2.7 announces but gets wrong. Linux would hang, or turn AVX off.
  'clearcpuid=xsaves,xsavec,pku,fsrm,aperfmperf' "tsc_early_khz=$clock_khz" tsc=reliable idle=halt
  # The rest only saves time.
  nokaslr mitigations=off init_on_alloc=0 cryptomgr.notests
  'initcall_blacklist=crypto_kdf108_init,cubictcp_register,slab_sysfs_init,inet6_init'
)

# Bochs survives gentler signals.
# shellcheck disable=SC2317 # A trap calls it.
clean_up() {
  [[ -z $emulator ]] || kill -KILL "$emulator" 2>/dev/null || true
  rm -rf "${scratch:?}"
}

# Unpacked, not installed: this machine must not boot it.
fetch_kernel() (
  cd "$scratch"
  local package
  package=$(apt-cache depends linux-image-cloud-amd64 | awk '/Depends:/ { print $2; exit }')
  apt-get -qq -o "APT::Sandbox::User=$(id -un)" download "$package" >&2 ||
    fail "could not download Debian's kernel; try apt-get update"
  dpkg-deb --fsys-tarfile ./*.deb | tar -x --wildcards './boot/vmlinuz-*'
  mkdir -p "$(dirname "$kernel")"
  mv boot/vmlinuz-* "$kernel"
)

# Prints each word, quoted for the guest's shell.
quoted() {
  local word
  for word; do
    printf " '%s'" "${word//\'/\'\\\'\'}"
  done
}

# Prints the paths of the libraries that the programs load. A static one has none.
libraries() {
  { ldd "$@" 2>/dev/null || true; } | sed -nE 's|^\t(.* => )?(/.*) \(0x[0-9a-f]+\)$|\2|p' | sort -u
}

# The serial ports carry the kernel's log, the program's output and its status.
make_initramfs() {
  local guest=$scratch/guest busybox
  busybox=$(command -v busybox)
  mkdir -p "$guest"/{dev,proc,sys,tmp,libraries}
  cp "$busybox" "$guest/busybox"
  cp "$program" "$guest/program"
  g++ -std=c++20 -O3 -Wall -Wextra -shared -fPIC "$root/tests/toolchains/bochs_gathers.cpp" \
    -o "$guest/gathers.so"
  libraries "$program" "$busybox" "$guest/gathers.so" |
    xargs -d '\n' -I{} cp -L {} "$guest/libraries"
  cp -L --parents /lib64/ld-linux-x86-64.so.2 "$guest"
  cat >"$guest/init" <<INIT
#!/busybox sh
/busybox mount -t devtmpfs dev /dev
/busybox mount -t proc proc /proc
/busybox mount -t sysfs sys /sys
/busybox stty -F /dev/ttyS1 115200 -opost
/busybox env$(quoted "${variables[@]}") /program$(quoted "$@") </dev/null >/dev/ttyS1 2>&1
status=\$?
# The kernel knows where a program crashed.
/busybox dmesg | /busybox grep -F ' program[' >/dev/ttyS1
echo \$status >/dev/ttyS2
/busybox poweroff -f
INIT
  chmod +x "$guest/init"
  (cd "$guest" && find . | cpio --quiet --create --format=newc)
}

make_boot_disc() {
  local disc=$scratch/disc
  mkdir "$disc"
  cp /usr/lib/ISOLINUX/isolinux.bin /usr/lib/syslinux/modules/bios/ldlinux.c32 "$kernel" "$disc"
  make_initramfs "$@" >"$disc/initrd"
  printf 'default linux\nlabel linux\nkernel vmlinuz\nappend initrd=initrd %s\n' \
    "${kernel_options[*]}" >"$disc/isolinux.cfg"
  xorriso -report_about SORRY -as mkisofs -quiet -o "$scratch/boot.iso" -b isolinux.bin \
    -no-emul-boot -boot-load-size 4 -boot-info-table "$disc" 2>"$scratch/xorriso.log" ||
    fail "$(cat "$scratch/xorriso.log")"
}

# Under Bochs, the xrstor in the loader's lazy binding can fault.
variables=(LD_PRELOAD=/gathers.so LD_BIND_NOW=1)
while [[ ${1:-} =~ ^[A-Za-z_][A-Za-z0-9_]*= ]]; do
  variables+=("$1")
  shift
done
(($# > 0)) || fail "usage: on_avx512.sh [NAME=VALUE...] PROGRAM [ARG...]"
program=$(type -P "$1") || fail "no program is called '$1'"
shift

need_packages bochs bochs-term bochsbios vgabios isolinux syslinux-common xorriso cpio busybox-static
scratch=$(mktemp -d)
emulator=
trap clean_up EXIT
[[ -f $kernel ]] || fetch_kernel
make_boot_disc "$@"

cd "$scratch"
cat >bochsrc <<CONFIG
cpu: model=$cpu, count=1, ips=${clock_khz}000, reset_on_triple_fault=0
memory: guest=1024, host=1024
romimage: file=/usr/share/bochs/BIOS-bochs-latest, options=fastboot
vgaromimage: file=/usr/share/bochs/VGABIOS-lgpl-latest
display_library: term
speaker: enabled=0
sound: driver=dummy
ata0-master: type=cdrom, path=boot.iso, status=inserted
boot: cdrom
com1: enabled=1, mode=file, dev=kernel.log
com2: enabled=1, mode=file, dev=output
com3: enabled=1, mode=file, dev=status
log: bochs.log
error: action=ignore
panic: action=fatal
CONFIG
# Debian's Bochs starts in its debugger.
printf 'continue\nquit\n' >commands
touch kernel.log output status
TERM=vt100 bochs-bin -q -f bochsrc -rc commands </dev/null >bochs.out 2>&1 &
emulator=$!
tail --pid "$emulator" -n +1 -f output &
# Bochs's own status is 1 even after a power-off.
wait
emulator=

status=$(tr -d '\r' <status)
if [[ -z $status ]]; then
  tail -n 20 bochs.out bochs.log kernel.log >&2 || true
  fail "the emulated machine stopped before the program did"
fi
exit "$status"

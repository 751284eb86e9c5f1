(
# The probe of sandbox-exporter. It prints the kernel's counters for the sandbox that it runs in, and writes nothing.
cgroupfs=/sys/fs/cgroup proc=/proc machine=
set +eu -f
IFS='
'
files= count=0 places= pids= can_fork=1
add() {
  folder=$1; shift
  for name do
    if true <"$folder/$name"; then files="$files$IFS$folder/$name" count=$((count + 1)); fi
  done
}
# A mount may show only the lower part of a hierarchy, so leading folders are dropped until one is found.
find_in() {
  mount=$1 own=${2%/}
  case $own/ in */../*) return 1 ;; esac
  until [ -d "$mount$own" ]; do
    case $own in /*/*) own=/${own#/*/} ;; /*) own= ;; *) return 1 ;; esac
  done
}
add_above() {
  level=$own
  while [ -n "$level" ]; do level=${level%/*}; add "$mount$level" "$@"; done
}
place() {
  places="${places}cgroup $1 $mount $own$IFS"
  if [ "$1" = memory ] || [ "$1" = unified ]; then members=$mount$own/cgroup.procs; fi
  if read -r most <"$mount$own/pids.max" && read -r now <"$mount$own/pids.current" && [ "$most" -le $((now + 1)) ]; then
    can_fork=
  fi
}
version_1() {
  case ,$names, in *,$1,*) ;; *) return 1 ;; esac
  find_in "./$names" "$path" || find_in "./$1" "$path" || return
  place "$1"; shift
  add "$mount$own" release_agent "$@"
}
members= unified=/
if [ -z "$machine" ] && cd "$cgroupfs"; then
  while IFS=: read -r _ names path; do
    if [ -z "$names" ]; then unified=$path; continue; fi
    version_1 memory memory.usage_in_bytes memory.max_usage_in_bytes memory.limit_in_bytes memory.stat \
      memory.memsw.max_usage_in_bytes memory.failcnt memory.oom_control && add_above memory.limit_in_bytes
    version_1 cpu cpu.cfs_quota_us cpu.cfs_period_us cpu.stat && add_above cpu.cfs_quota_us cpu.cfs_period_us cpu.stat
    version_1 cpuacct cpuacct.usage
    version_1 cpuset cpuset.effective_cpus
    version_1 pids pids.current pids.max pids.events && add_above pids.max
  done <"$proc/self/cgroup"
  if [ ! -e "${members%/*}/memory.usage_in_bytes" ]; then
    files= count=0 places= members=
    if find_in . "${unified%/sbx-callers}" && { [ -e ".$own/cgroup.events" ] || [ -e ".$own/memory.current" ]; }; then
      place unified
      add ".$own" cgroup.events cgroup.subtree_control cpu.stat cpu.stat.local cpu.max cpuset.cpus.effective \
        memory.current memory.peak memory.max memory.high memory.stat memory.events memory.events.local \
        memory.swap.current memory.swap.peak memory.swap.max cpu.pressure memory.pressure io.pressure io.stat \
        pids.current pids.peak pids.max pids.events
      add_above cpu.max cpu.stat cpuset.cpus.effective memory.max memory.high memory.current memory.stat \
        memory.events memory.events.local pids.max pids.events.local
      if [ -n "$own" ]; then set +f; set -- ".${own%/*}"/*/; set -f; places="${places}siblings $(($# - 1))$IFS"; fi
    fi
  fi
fi
add "$proc" meminfo uptime self/status sys/kernel/hostname
add /sys/devices/system/cpu online
if [ -n "$members" ]; then
  while read -r pid; do pids="$pids$IFS$pid"; done <"$members"
else
  add "$proc" stat vmstat pressure/cpu pressure/memory pressure/io
fi
if [ -z "$members" ] && cd "$proc"; then set +f; set -- [0-9]*; set -f; else set -- $pids; fi
IFS=' ' read -r self _ <"$proc/self/stat"
left=512
for pid do
  case $pid in 0 | "$self") continue ;; esac
  files="$files$IFS$proc/$pid/stat$IFS$proc/$pid/statm" left=$((left - 1))
  [ "$left" -gt 0 ] || break
done
# The marks are put together here, so that a terminal's echo of this script holds none.
printf '\n%s-probe 1 begin\nfiles %s\nproc %s\nshell %s\nparent %s\n%s' \
  sandbox-exporter "$count" "$proc" $$ "$PPID" "$places"
if [ -n "$can_fork" ] && hash head; then
  command head -n 2000 $files
else
  for file in $files; do
    {
      printf '\n==> %s <==\n' "$file"
      while IFS= read -r line || [ -n "$line" ]; do printf '%s\n' "$line"; done
    } <"$file"
  done
fi
printf '\n%s-probe 1 end\n' sandbox-exporter
) 2>&-

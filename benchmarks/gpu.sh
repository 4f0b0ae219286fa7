#!/usr/bin/env bash
# Every GPU test and benchmark, with logs in the folder given (default: gpu-results).
# The stages' time limits add up to under 8 minutes. A stage that fails or runs out of time fails the whole.
set -uo pipefail
cd "$(dirname "$0")/.."
out=${1:-gpu-results}
mkdir -p "$out"
python -c "import torch, triton, emb2emb_fast._cuda; print(torch.cuda.get_device_name())" || exit 1

stage() {
    local name=$1 seconds=$2
    shift 2
    timeout "$seconds" "$@" > "$out/$name.log" 2>&1
    echo "$name $?" | tee -a "$out/status"
}

rm -f "$out/status"
small=(python -m pytest -q tests/ops -m gpu -k "variant or (cuda and (sizes1 or bad_row))")
stage tests 150 python -m pytest -q tests/ops -m gpu &
for tool in memcheck racecheck; do
    PYTORCH_NO_CUDA_MEMORY_CACHING=1 stage "$tool" 150 compute-sanitizer --tool "$tool" --error-exitcode 1 \
        --kernel-name 'regex=(fgim|lstm_pool|greedy_decode|search|product)_kernel' "${small[@]}" &
done
wait
stage benchmarks 280 python -m pytest -q --benchmark --device cuda --plot "$out/times.png" -k "not bundled"
stage limits 40 ncu --section SpeedOfLight --launch-count 40 \
    --kernel-name 'regex:(fgim|lstm_pool|greedy_decode|search|product|forward|backward)_kernel' python benchmarks/launches.py
grep '^|' "$out/benchmarks.log"
! grep -qv ' 0$' "$out/status"

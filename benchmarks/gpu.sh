#!/usr/bin/env bash
# Builds, checks, times and tests the GPU kernels, offline and in under ten minutes. docs/gpu.md says what it needs.
#
#     benchmarks/gpu.sh [--rehearse] [FOLDER]
#
# Each stage has a deadline, so the time that one leaves goes to the next. A failure, a timeout or a skipped test
# fails the whole. --rehearse runs every stage on the mock GPU, at tiny sizes and with no deadline.
set -uo pipefail

python=(python) workers=(-n 8) rehearsal=() patience=1
if [[ ${1:-} == --rehearse ]]; then
    python=(python tests/mock_gpu.py) workers=() rehearsal=(--rehearse) patience=100
    shift
fi
mkdir -p "${1:-gpu-results}" && out=$(cd "${1:-gpu-results}" && pwd) || exit 1
cd "$(dirname "$0")/.."
rm -f "$out/status" "$out/timings.jsonl"
export PYTHONPATH=$PWD:$PWD/build/wheels PYTHONUNBUFFERED=1 HF_HUB_OFFLINE=1 EMB2EMB_CACHE=$PWD/build/verdicts

report() { echo "$1: $2" | tee -a "$out/status"; }

# stage NAME DEADLINE COMMAND...
stage() {
    local name=$1 log=$out/$1.log began=$SECONDS left=$(($2 * patience - SECONDS)) result=ok
    shift 2
    if ((left <= 0)); then
        report "$name" "FAILED, no time was left"
        return
    fi
    timeout -s INT -k 5 "$left" "$@" > "$log" 2>&1 # pytest still prints its table after SIGINT
    case $? in
        0) grep -qE '^SKIPPED|  off, ' <(grep -v 'no faster than' "$log") && result="FAILED, something was skipped or is off" ;;
        124 | 137) result="FAILED, out of time" ;;
        *) result=FAILED ;;
    esac
    report "$name" "$result ($((SECONDS - began)) s)"
}

# watched NAME DEADLINE SIZES TOOL...: some containers lack these tools or deny them the GPU, which is no fault of ours.
watched() {
    local name=$1 deadline=$2 sizes=$3
    shift 3
    if timeout -k 2 25 "$@" python -c 'import torch; torch.ones(1, device="cuda").item()' > "$out/$name.log" 2>&1; then
        stage "$name" "$deadline" "$@" "${python[@]}" benchmarks/launches.py "$sizes"
    else
        report "$name" "passed over, since $1 does not work here"
    fi
}

if ((patience == 1)) && ! python -c 'import torch; exit(not torch.cuda.is_available())'; then
    echo "torch sees no GPU. Without one, use --rehearse." >&2
    exit 1
fi
if compgen -G 'wheels/*.whl' > /dev/null; then
    stage wheels 30 python -m pip install --no-index --no-deps --upgrade --target build/wheels wheels/*.whl
fi
for module in msgspec sentencex; do # a stock PyTorch image lacks these
    python -c "import $module" 2> /dev/null || report "$module" "FAILED to import; put its wheel in wheels/"
done
[[ -d shared ]] && export EMB2EMB_SHARED=${EMB2EMB_SHARED:-$PWD/shared}
if [[ -f ${EMB2EMB_SHARED:-../shared}/fixtures/yelp512.safetensors ]]; then
    workload=fixture tests="not plain"
else
    workload=bundled tests="not plain and not trained_networks"
fi
((patience == 1)) || tests+=" and not opcheck" # its own pretend tensors cannot pass through the mock
benchmarks="($workload and (unchanged or full_loss)) or gelu or greedy or test_encode or with_cosine or mapping_step"

stage build 150 bash -c 'python setup.py build_ext --inplace -j 2 && python -c "import emb2emb_fast._C, emb2emb_fast._cuda"'
stage self-check 290 "${python[@]}" -m emb2emb_fast info --check-gpu
stage benchmarks 470 "${python[@]}" -m pytest -q --benchmark --device cuda "${rehearsal[@]}" \
    --record "$out/timings.jsonl" --plot "$out/times.png" \
    benchmarks/test_{fgim,gpu_heads,lstm,layers,training}.py -k "$benchmarks"

kernels='(fgim|search|ladder|nearest|cell|projection|argmax|write|list|product|forward|backward)_kernel'
stage tests 550 "${python[@]}" -m pytest -q "${workers[@]}" tests/ops -m "gpu and not mock" -k "$tests" &
for tool in memcheck racecheck; do
    PYTORCH_NO_CUDA_MEMORY_CACHING=1 watched "$tool" 550 awkward \
        compute-sanitizer --tool "$tool" --error-exitcode 1 --kernel-name "regex=$kernels" &
done
wait
watched limits 585 typical ncu --section SpeedOfLight --clock-control none --kernel-name "regex:^$kernels\$"

cat "$out/self-check.log"
grep '^|' "$out/benchmarks.log"
cat "$out/status"
! grep -q FAILED "$out/status"

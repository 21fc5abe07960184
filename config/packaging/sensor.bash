# Bash completion for sensor(1).
# shellcheck shell=bash

_sensor_offer() {
    mapfile -t COMPREPLY < <(compgen "$@" -- "${COMP_WORDS[COMP_CWORD]}")
}

# Offering nothing leaves it to the names of files.
_sensor() {
    local commands="check status targets explain events calibrate top"
    commands+=" compare mark capture summary report attribute export help"
    local flags="-v --verbose -h --help --version"
    local config="-c -x --config-file"
    local base="-p --cgroup-basepath"
    local counting="$config $base -n --name -f --perf-sampling-interval --duration -s -e -o"
    local estimating="--attribution --model --idle-watts"
    local output="-r -U -D -C"
    local all="$counting $estimating $output -P --label --cgroup-discovery-interval"
    local i
    COMPREPLY=()

    for ((i = 1; i < COMP_CWORD; i++)); do
        [[ ${COMP_WORDS[i]} == -- ]] || continue
        ((i + 1 < COMP_CWORD)) || _sensor_offer -c
        return 0
    done

    case ${COMP_WORDS[1]} in
    check) flags+=" $all --json --config-only" ;;
    status) flags+=" --control --json" ;;
    targets) flags+=" $config $base --label --json" ;;
    explain) flags+=" $config $base --label" ;;
    events) flags+=" $config --json" ;;
    calibrate) flags+=" $counting --force --model" ;;
    top) flags+=" $counting $estimating --cgroup-discovery-interval --sort" ;;
    compare)
        flags+=" $all --runs --warmup --rest --prepare --parameter --seed --show-output"
        flags+=" --json --csv --html --figures --baseline --fail-above"
        ;;
    capture) flags+=" $counting $estimating --label --cgroup-discovery-interval" ;;
    summary) flags+=" --by --where --scope --from --to --every --share-idle --carbon --pue --format --csv --json" ;;
    report) flags+=" -o --output --figures --share-idle --carbon --pue" ;;
    attribute) flags+=" $config $estimating --save-model" ;;
    export) flags+=" $config $output --from --to --nodes" ;;
    help | mark) ;;
    *) flags+=" $all --totals" ;;
    esac

    case ${COMP_WORDS[COMP_CWORD - 1]} in
    -r) _sensor_offer -W "csv jsonl socket mongodb null" ;;
    --attribution) _sensor_offer -W "learned proportional" ;;
    --by) _sensor_offer -W "target pod namespace node" ;;
    --scope) _sensor_offer -W "workload unattributed idle machine" ;;
    --every) _sensor_offer -W "tick 1s 1m 1h" ;;
    --format) _sensor_offer -W "table csv json" ;;
    --sort) _sensor_offer -W "name cpu ipc misses watts" ;;
    *)
        if [[ ${COMP_WORDS[COMP_CWORD]} == -* ]]; then
            _sensor_offer -W "$flags"
        elif ((COMP_CWORD == 1)) || [[ ${COMP_WORDS[1]} == help ]]; then
            _sensor_offer -W "$commands"
        fi
        ;;
    esac
}

complete -o default -F _sensor sensor

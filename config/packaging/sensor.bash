# Bash completion for sensor(1).
# shellcheck shell=bash

_sensor_offer() {
    mapfile -t COMPREPLY < <(compgen "$@" -- "${COMP_WORDS[COMP_CWORD]}")
}

# Offering nothing leaves it to the names of files.
_sensor() {
    local commands="check targets explain events calibrate top summary attribute export"
    local flags="-c -x --config-file -n --name -f --perf-sampling-interval --cgroup-discovery-interval -p
        --cgroup-basepath --duration --label -s -e -o -r -U -P -D -C -v --verbose -h --help --version"
    local estimating="--attribution --model --idle-watts"
    local i
    COMPREPLY=()

    for ((i = 1; i < COMP_CWORD; i++)); do
        [[ ${COMP_WORDS[i]} == -- ]] || continue
        ((i + 1 < COMP_CWORD)) || _sensor_offer -c
        return 0
    done

    case ${COMP_WORDS[1]} in
    check) flags+=" --json --config-only $estimating" ;;
    targets | events) flags+=" --json" ;;
    explain) ;;
    calibrate) flags+=" --force --model" ;;
    top) flags+=" --sort $estimating" ;;
    summary) flags+=" --by --from --to --every --share-idle --carbon --pue --format --csv --json" ;;
    attribute) flags="-c -x --config-file -v --verbose -h --help --version --save-model $estimating" ;;
    export) flags+=" --from --to --nodes" ;;
    *) flags+=" --totals $estimating" ;;
    esac

    case ${COMP_WORDS[COMP_CWORD - 1]} in
    -r) _sensor_offer -W "csv jsonl socket mongodb null" ;;
    --attribution) _sensor_offer -W "learned proportional" ;;
    --by) _sensor_offer -W "target pod namespace node" ;;
    --format) _sensor_offer -W "table csv json" ;;
    --sort) _sensor_offer -W "name cpu ipc misses watts" ;;
    *)
        if [[ ${COMP_WORDS[COMP_CWORD]} == -* ]]; then
            _sensor_offer -W "$flags"
        elif ((COMP_CWORD == 1)); then
            _sensor_offer -W "$commands"
        fi
        ;;
    esac
}

complete -o default -F _sensor sensor

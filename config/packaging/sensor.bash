# Bash completion for sensor(1).
# shellcheck shell=bash

_sensor_offer() {
    mapfile -t COMPREPLY < <(compgen "$@" -- "${COMP_WORDS[COMP_CWORD]}")
}

# Offering nothing leaves it to the names of files.
_sensor() {
    local commands="check targets explain events calibrate top summary export"
    local flags="-c -x --config-file -n --name -f --perf-sampling-interval --cgroup-discovery-interval -p
        --cgroup-basepath --duration --label -s -e -o -r -U -P -D -C -v --verbose -h --help --version"
    local i
    COMPREPLY=()

    for ((i = 1; i < COMP_CWORD; i++)); do
        [[ ${COMP_WORDS[i]} == -- ]] || continue
        ((i + 1 < COMP_CWORD)) || _sensor_offer -c
        return 0
    done

    case ${COMP_WORDS[1]} in
    check) flags+=" --json --config-only" ;;
    targets | events) flags+=" --json" ;;
    explain) ;;
    calibrate) flags+=" --force" ;;
    top) flags+=" --sort" ;;
    summary) flags+=" --by --from --to --every --share-idle --carbon --pue --format --csv --json" ;;
    export) flags+=" --from --to --nodes" ;;
    *) flags+=" --totals" ;;
    esac

    case ${COMP_WORDS[COMP_CWORD - 1]} in
    -r) _sensor_offer -W "csv jsonl socket mongodb null" ;;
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

/* A model file. Whatever loads can be fitted, predicts a possible power, and loads again once it is saved. */
#include "fuzz.h"

#include <sensor/power/model.h>

#include <math.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const double rates[TERM_COUNT] = {1e9, 1e9, 1e6, 1e9};
    scratch_enter();
    scratch_write("model.json", data, size);
    struct error err;
    struct power_model model = {0};
    struct power_model again = {0};
    if (power_model_load(&model, "model.json", &err)) {
        HOLD(is_printable(model.machine) && is_printable(model.node));
        for (struct modelled_meter *meter = model.meters; meter < model.meters + model.count; meter++) {
            if (meter->learner) {
                learner_add(meter->learner, &(struct power_sample){1, 35, {1e9, 1e9, 1e6, 1e9}});
                HOLD(learner_fit(meter->learner, &meter->model));
            }
            double watts = model_predict_w(&meter->model, rates);
            HOLD(isfinite(watts) && watts >= 0);
        }
        HOLD(power_model_save(&model, "model.json", true, &err));
        HOLD(power_model_load(&again, "model.json", &err) && again.count == model.count);
    }
    power_model_clear(&model);
    power_model_clear(&again);
    return 0;
}

/* Learns four gestures from a simulated accelerometer, one example at a time. */
#include <math.h>

#include "board.h"
#include "learner.h"
#include "noise.h"

enum { SHAKE, CLOCKWISE, ANTICLOCKWISE, FIGURE_OF_EIGHT, GESTURES };
enum { STEPS = 32, ROUNDS = 5, LESSONS = 400, HELD_OUT = 400, NO_LABEL = -1 };

static char memory[learner_MEMORY];

/* No two are alike in pace, strength, start, or the way that the device is held. */
static void perform(int gesture, uint32_t *seed, float window[STEPS][3]) {
    float pace = uniform(seed, 0.3f, 0.5f), strength = uniform(seed, 0.5f, 1.5f);
    float start = uniform(seed, 0, 6.283f), tilt = uniform(seed, -0.5f, 0.5f);
    for (int step = 0; step < STEPS; step++) {
        float angle = start + pace * step, right = strength * cosf(angle), up = 1;
        if (gesture == CLOCKWISE) up -= strength * sinf(angle);
        if (gesture == ANTICLOCKWISE) up += strength * sinf(angle);
        if (gesture == FIGURE_OF_EIGHT) up += strength * sinf(2 * angle);
        window[step][0] = right + normal(seed, 0.3f);
        window[step][1] = up * sinf(tilt) + normal(seed, 0.3f);
        window[step][2] = up * cosf(tilt) + normal(seed, 0.3f);
    }
}

/* Gives how many of `count` new gestures were named correctly, or -1 after a failure. */
static int show(learner_session *learner, uint32_t *seed, int count, bool teach) {
    int correct = 0;
    for (int i = 0; i < count; i++) {
        float window[STEPS][3];
        int32_t gesture = i % GESTURES, label = teach ? gesture : NO_LABEL, guess;
        perform(gesture, seed, window);

        learner_inputs in = {.window = &window[0][0], .label = &label};
        int status = learner_run(learner, &in, &(learner_outputs){.guess = &guess});
        if (status != learner_OK) {
            print(learner_error(status));
            return -1;
        }
        correct += guess == gesture;
    }
    return correct;
}

int main(void) {
    learner_session *learner = learner_open(memory, sizeof memory, NULL);
    uint32_t lesson_seed = 1;

    for (int round = 0; round <= ROUNDS; round++) {
        if (round > 0 && show(learner, &lesson_seed, LESSONS, true) < 0) return 1;

        uint32_t held_out_seed = 2;
        int correct = show(learner, &held_out_seed, HELD_OUT, false);
        if (correct < 0) return 1;
        print("held-out accuracy ");
        print_decimal((float)correct / HELD_OUT);
        print(" after ");
        print_count(*learner_state(learner).adam_step);
        print(" examples\n");
    }
    return 0;
}

/* Follows a drone that climbs in circles, from positions that are each some metres off. */
#include <math.h>

#include "board.h"
#include "noise.h"
#include "tracker.h"

enum { STEPS = 1000 };
static const float DT = 0.1f, NOISE = 2; /* as in tracker.yaml */

static char memory[tracker_MEMORY];

static void fly(float position[3], float velocity[3]) {
    for (int i = 0; i < 2; i++) velocity[i] -= DT * 0.02f * position[i];
    for (int i = 0; i < 3; i++) position[i] += DT * velocity[i];
}

static float squared_distance(const float a[3], const float b[3]) {
    float sum = 0;
    for (int i = 0; i < 3; i++) sum += (a[i] - b[i]) * (a[i] - b[i]);
    return sum;
}

static void report(const char *what, float squares) {
    print(what);
    print_decimal(sqrtf(squares / STEPS));
    print(" m\n");
}

int main(void) {
    float true_position[3] = {20, 0, 5}, true_velocity[3] = {0, 3, 0.5f};
    float measured[3], position[3], velocity[3], raw = 0, filtered = 0;
    uint32_t seed = 1;

    tracker_session *tracker = tracker_open(memory, sizeof memory, NULL);
    tracker_inputs in = {.measured = measured};
    tracker_outputs out = {.position = position, .velocity = velocity};

    for (int step = 0; step < STEPS; step++) {
        fly(true_position, true_velocity);
        for (int i = 0; i < 3; i++) measured[i] = true_position[i] + normal(&seed, NOISE);

        int status = tracker_run(tracker, &in, &out);
        if (status != tracker_OK) {
            print(tracker_error(status));
            return 1;
        }
        raw += squared_distance(measured, true_position);
        filtered += squared_distance(position, true_position);
    }
    report("RMS error of the measurements: ", raw);
    report("RMS error of the estimates:    ", filtered);
    return 0;
}

/* Runs an exported model that takes rows of floats. The arguments are its weights and one row.
 *
 *     onnxjit export model.onnx --target x86_64-linux-gnu --out build
 *     cc predict.c build/model.o -Ibuild -pthread -lm -o predict
 *     ./predict build/model.weights 1 2 3
 */
#include <stdio.h>
#include <stdlib.h>

#include "model.h"

int main(int argc, char **argv) {
    if (argc < 3) return 2;
    int count = argc - 2;
    float *row = malloc(count * sizeof(float));
    for (int n = 0; n < count; n++) row[n] = strtof(argv[2 + n], NULL);

    model_model *model;
    onnxjit_error error;
    onnxjit_tensor input = {ONNXJIT_FLOAT, 2, {1, count}, row}, outputs[MODEL_OUTPUTS];
    if (model_create(argv[1], 0, &model, &error) || model_run(model, &input, outputs, &error)) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    const float *scores = outputs[0].data;
    for (int n = 0; n < outputs[0].shape[1]; n++) printf("%g\n", scores[n]);
    model_release(outputs);
    model_destroy(model);
    free(row);
    return 0;
}

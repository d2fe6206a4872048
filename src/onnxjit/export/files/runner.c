/* Runs a model once, for `onnxjit test`. Every number in its files is an int64.
 *
 * request:  threads; then for each input its type, rank, shape, size in bytes and data.
 * response: the status; then a message, or for each output its type, rank, shape and data.
 */
#include <stdio.h>
#include <stdlib.h>

#include "model.h"

static FILE *request, *response;
static onnxjit_tensor inputs[MODEL_INPUTS + 1], outputs[MODEL_OUTPUTS + 1];
static const size_t item_bytes[] = {ITEM_BYTES};

static void get(void *data, size_t size) {
    if (!data || fread(data, 1, size, request) != size) exit(2);
}

static void put(const void *data, size_t size) {
    if (fwrite(data, 1, size, response) != size) exit(3);
}

int main(void) {
    int64_t threads, size, status;
    model_model *model;
    static onnxjit_error error;
    if (!(request = fopen("request", "rb")) || !(response = fopen("response", "wb"))) exit(1);
    get(&threads, 8);
    for (int n = 0; n < MODEL_INPUTS; n++) {
        get(&inputs[n], 16);
        if (inputs[n].rank > ONNXJIT_MOST_AXES) exit(2);
        get(inputs[n].shape, 8 * inputs[n].rank);
        get(&size, 8);
        get(inputs[n].data = malloc(size + !size), size);
    }
    status = model_create("../model.weights", threads, &model, &error);
    if (!status) status = model_run(model, inputs, outputs, &error);
    put(&status, 8);
    if (status) put(&error, sizeof error);
    for (int n = 0; !status && n < MODEL_OUTPUTS; n++) {
        size = item_bytes[n];
        for (int axis = 0; axis < outputs[n].rank; axis++) size *= outputs[n].shape[axis];
        put(&outputs[n], 16 + 8 * outputs[n].rank);
        put(outputs[n].data, size);
    }
    model_release(outputs);
    model_destroy(model);
    exit(fclose(response) ? 3 : 0);
}

/* The model "$name", exported by onnxjit for $target.
 *
 *   $ports
 */
#ifndef ONNXJIT_MODEL_${name}_H
#define ONNXJIT_MODEL_${name}_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifndef ONNXJIT_TYPES /* Every exported model's header has the same. */
#define ONNXJIT_TYPES
#define ONNXJIT_MOST_AXES $axes

typedef enum onnxjit_status {
    $statuses
} onnxjit_status;

/* ONNX's numbers. An element of fewer than 8 bits takes a whole byte. */
typedef enum onnxjit_type {
    $types
} onnxjit_type;

/* Its elements lie end to end, with the last axis changing fastest. */
typedef struct onnxjit_tensor {
    int64_t type;
    int64_t rank;
    int64_t shape[ONNXJIT_MOST_AXES];
    void *data;
} onnxjit_tensor;

/* A call that fails says why here. The argument may always be NULL. */
typedef struct onnxjit_error {
    char message[$message];
} onnxjit_error;
#endif

#define ${NAME}_INPUTS $inputs
#define ${NAME}_OUTPUTS $outputs

typedef struct ${name}_model ${name}_model;

/* Load $name.weights, from a file or as a copy of its bytes. A run uses up to `threads` threads,
 * and 0 means one for each processor. */
#ifndef __wasm__
onnxjit_status ${name}_create(const char *path, int threads, ${name}_model **model,
    onnxjit_error *error);
#endif
onnxjit_status ${name}_create_from_memory(const void *weights, size_t size, int threads,
    ${name}_model **model, onnxjit_error *error);

/* The name of an input or an output, or NULL past the last. Unless it is NULL, `description` gets
 * the type, the rank and the shape, with -1 for each length that the model leaves open. */
const char *${name}_input(int index, onnxjit_tensor *description);
const char *${name}_output(int index, onnxjit_tensor *description);

/* Read ${NAME}_INPUTS tensors and fill in ${NAME}_OUTPUTS, whose data is yours until you release it.
 * After a failure their data is NULL. Any number of threads may run one model at once. */
onnxjit_status ${name}_run(${name}_model *model, const onnxjit_tensor *inputs,
    onnxjit_tensor *outputs, onnxjit_error *error);

/* Free the data of all the outputs of one run. */
void ${name}_release(onnxjit_tensor *outputs);

/* No run may be under way. Outputs that are not yet released stay valid. */
void ${name}_destroy(${name}_model *model);

#ifdef __cplusplus
}
#endif
#endif

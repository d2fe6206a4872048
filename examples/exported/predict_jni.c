/* The native methods of Predict.java. */
#include <jni.h>

#include "model.h"

static void fail(JNIEnv *java, const onnxjit_error *error) {
    (*java)->ThrowNew(java, (*java)->FindClass(java, "java/lang/RuntimeException"), error->message);
}

JNIEXPORT jlong JNICALL Java_Predict_create(JNIEnv *java, jclass owner, jstring weights) {
    model_model *model;
    onnxjit_error error;
    const char *path = (*java)->GetStringUTFChars(java, weights, NULL);
    onnxjit_status status = model_create(path, 0, &model, &error);
    (*java)->ReleaseStringUTFChars(java, weights, path);
    if (status) fail(java, &error);
    return (intptr_t)model;
}

JNIEXPORT jfloatArray JNICALL Java_Predict_run(JNIEnv *java, jclass owner, jlong model, jfloatArray row) {
    onnxjit_error error;
    onnxjit_tensor input = {ONNXJIT_FLOAT, 2, {1, (*java)->GetArrayLength(java, row)}};
    onnxjit_tensor outputs[MODEL_OUTPUTS];
    input.data = (*java)->GetFloatArrayElements(java, row, NULL);
    onnxjit_status status = model_run((model_model *)(intptr_t)model, &input, outputs, &error);
    (*java)->ReleaseFloatArrayElements(java, row, input.data, JNI_ABORT);
    if (status) {
        fail(java, &error);
        return NULL;
    }
    jfloatArray scores = (*java)->NewFloatArray(java, outputs[0].shape[1]);
    if (scores) (*java)->SetFloatArrayRegion(java, scores, 0, outputs[0].shape[1], outputs[0].data);
    model_release(outputs);
    return scores;
}

JNIEXPORT void JNICALL Java_Predict_destroy(JNIEnv *java, jclass owner, jlong model) {
    model_destroy((model_model *)(intptr_t)model);
}

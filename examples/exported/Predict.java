// Runs an exported model that takes rows of floats, through JNI, as an Android app would too.
// The arguments are its weights and one row.
//
//     onnxjit export model.onnx --target x86_64-linux-gnu --out build
//     cc -shared -fPIC predict_jni.c build/model.o -Ibuild -pthread -lm -o build/libpredict.so \
//         -I$JAVA_HOME/include -I$JAVA_HOME/include/linux
//     javac -d build Predict.java
//     java -cp build -Djava.library.path=build Predict build/model.weights 1 2 3
public final class Predict implements AutoCloseable {
    static {
        System.loadLibrary("predict");
    }

    private long model;

    public Predict(String weights) {
        model = create(weights);
    }

    public float[] scores(float[] row) {
        return run(model, row);
    }

    @Override
    public void close() {
        destroy(model);
        model = 0;
    }

    private static native long create(String weights);

    private static native float[] run(long model, float[] row);

    private static native void destroy(long model);

    public static void main(String[] arguments) {
        float[] row = new float[arguments.length - 1];
        for (int n = 0; n < row.length; n++) row[n] = Float.parseFloat(arguments[n + 1]);
        try (Predict model = new Predict(arguments[0])) {
            for (float score : model.scores(row)) System.out.println(score);
        }
    }
}

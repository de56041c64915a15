// A hot method that the compiler inlines, under a known caller, and then a sleep.
public class Hot {
    static long sink;

    static long hot(long value) {
        for (int round = 0; round < 20000; round++) value = value * 6364136223846793005L + (value >>> 7);
        return value;
    }

    static void caller() {
        for (int call = 0; call < 20; call++) sink += hot(sink);
    }

    static void sleeper() throws InterruptedException {
        Thread.sleep(300);
    }

    public static void main(String[] arguments) throws InterruptedException {
        System.out.println(System.getProperty("greeting", "ready"));
        long end = System.nanoTime() + Long.parseLong(arguments[0]) * 1_000_000_000L;
        while (System.nanoTime() < end) caller();
        sleeper();
    }
}

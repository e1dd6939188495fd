/** A driver that ends as its argument says. */
public class Act {
    public static void main(String[] arguments) throws InterruptedException {
        if (arguments[0].equals("fail")) throw new IllegalStateException("asked to fail");
        if (arguments[0].equals("linger")) Thread.sleep(300_000);
    }
}

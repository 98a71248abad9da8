import java.io.BufferedInputStream;
import java.io.BufferedWriter;
import java.io.DataInputStream;
import java.io.FileInputStream;
import java.io.OutputStreamWriter;
import java.io.PrintWriter;
import java.nio.charset.StandardCharsets;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.HashSet;
import java.util.Set;
import org.graalvm.visualvm.lib.jfluid.results.cpu.CPUCCTContainer;
import org.graalvm.visualvm.lib.jfluid.results.cpu.CPUResultsSnapshot;
import org.graalvm.visualvm.lib.jfluid.results.cpu.FlatProfileContainer;
import org.graalvm.visualvm.lib.profiler.LoadedSnapshot;

/**
 * Opens .nps files with VisualVM's own loader and prints what each holds as JSON Lines:
 * one "snapshot" row, then per thread a "thread" row and its "node" rows in preorder.
 * It then builds VisualVM's other views; each one that throws gives a "problem" row.
 */
public class ReadNps {
    private static final int METHODS = CPUResultsSnapshot.METHOD_LEVEL_VIEW;
    /** Every node is visited, but only one in so many is printed. */
    private static final int STRIDE = Integer.getInteger("stride", 1);
    private static final PrintWriter OUT = new PrintWriter(
        new BufferedWriter(new OutputStreamWriter(System.out, StandardCharsets.US_ASCII)));

    public static void main(String[] args) throws Exception {
        for (String path : args) {
            printFile(path);
        }
        OUT.flush();
        System.exit(0);
    }

    private static void printFile(String path) throws Exception {
        LoadedSnapshot loaded;
        try (DataInputStream in = new DataInputStream(new BufferedInputStream(new FileInputStream(path)))) {
            loaded = LoadedSnapshot.loadSnapshot(in);
        }
        CPUResultsSnapshot snapshot = (CPUResultsSnapshot) loaded.getSnapshot();
        OUT.printf("{\"row\":\"snapshot\",\"begin_ms\":%d,\"taken_ms\":%d,\"two_clocks\":%b,\"methods\":%d,"
                + "\"cpu_profiling_type\":%d,\"comment\":%s}%n",
            snapshot.getBeginTime(), snapshot.getTimeTaken(), snapshot.isCollectingTwoTimeStamps(),
            snapshot.getNInstrMethods(), loaded.getSettings().getCPUProfilingType(),
            quote(loaded.getUserComments()));

        Set<Integer> seen = new HashSet<>();
        for (int id : snapshot.getThreadIds()) {
            if (!seen.add(id)) {
                problem("thread id " + id, "used twice, so one thread hides the other");
                continue;
            }
            CPUCCTContainer thread = snapshot.getContainerForThread(id, METHODS);
            attempt("call tree of " + thread.getThreadName(), () -> printThread(thread));
            attempt("hot spots and reverse calls of " + thread.getThreadName(), () -> {
                FlatProfileContainer flat = snapshot.getFlatProfile(id, METHODS);
                for (int row = 0; row < Math.min(flat.getNRows(), 20); row++) {
                    flat.getMethodNameAtRow(row);
                    snapshot.getReverseCCT(id, flat.getMethodIdAtRow(row), METHODS);
                }
            });
        }
        attempt("hot spots of all threads", () -> snapshot.getFlatProfile(-1, METHODS));
        attempt("class view", () -> snapshot.getRootNode(CPUResultsSnapshot.CLASS_LEVEL_VIEW));
        attempt("package view", () -> snapshot.getRootNode(CPUResultsSnapshot.PACKAGE_LEVEL_VIEW));
    }

    private static void printThread(CPUCCTContainer thread) {
        OUT.printf("{\"row\":\"thread\",\"id\":%d,\"name\":%s,\"net_us\":%d}%n",
            thread.getThreadId(), quote(thread.getThreadName()), thread.getWholeGraphNetTime0());
        Set<Integer> visited = new HashSet<>();
        Deque<int[]> pending = new ArrayDeque<>();
        pending.push(new int[] {0, 0});
        while (!pending.isEmpty()) {
            int[] next = pending.pop();
            int at = next[0];
            if (!visited.add(at)) {
                throw new IllegalStateException("offset " + at + " is reached twice");
            }
            if ((visited.size() - 1) % STRIDE == 0) {
                printNode(thread, at, next[1]);
            }
            for (int child = thread.getNChildrenForNodeOfs(at) - 1; child >= 0; child--) {
                pending.push(new int[] {thread.getChildOfsForNodeOfs(at, child), next[1] + 1});
            }
        }
    }

    private static void printNode(CPUCCTContainer thread, int at, int depth) {
        boolean two = thread.isCollectingTwoTimeStamps();
        String[] name = thread.getMethodClassNameAndSig(thread.getMethodIdForNodeOfs(at));
        OUT.println("{\"row\":\"node\",\"depth\":" + depth + ",\"class\":" + quote(name[0])
            + ",\"method\":" + quote(name[1]) + ",\"signature\":" + quote(name[2])
            + ",\"calls\":" + thread.getNCallsForNodeOfs(at)
            + ",\"total_us\":" + thread.getTotalTime0ForNodeOfs(at)
            + ",\"self_us\":" + thread.getSelfTime0ForNodeOfs(at)
            + ",\"total_cpu_us\":" + (two ? thread.getTotalTime1ForNodeOfs(at) : null)
            + ",\"self_cpu_us\":" + (two ? thread.getSelfTime1ForNodeOfs(at) : null) + "}");
    }

    private static void attempt(String view, Runnable build) {
        try {
            build.run();
        } catch (RuntimeException | StackOverflowError error) {
            problem(view, error.toString());
        }
    }

    private static void problem(String view, String why) {
        OUT.printf("{\"row\":\"problem\",\"view\":%s,\"why\":%s}%n", quote(view), quote(why));
    }

    private static String quote(String text) {
        StringBuilder json = new StringBuilder("\"");
        for (char c : text.toCharArray()) {
            boolean plain = c >= ' ' && c <= '~' && c != '"' && c != '\\';
            json.append(plain ? String.valueOf(c) : String.format("\\u%04x", (int) c));
        }
        return json.append('"').toString();
    }
}

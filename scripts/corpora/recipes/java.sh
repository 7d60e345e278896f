# A small Java project.
# after: home
# debian: openjdk-17-jdk-headless

build() {
    project notes
    put src/main/java/Notes.java <<'EOF'
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;

public class Notes {
    static String throughFile(String text) throws IOException {
        File file = File.createTempFile("notes", ".txt");
        file.deleteOnExit();
        return Files.readString(Files.writeString(file.toPath(), text));
    }

    public static void main(String[] arguments) throws IOException {
        System.out.println(throughFile("Hello"));
    }
}
EOF
    commit out target
}

# Ruby under rbenv, with RSpec among the user's gems, and a small library.
# after: home

fetch() {
    rm -rf ~/.rbenv ~/.gem/ruby ~/.local/share/gem
    conda ~/.rbenv/versions/3.4 ruby=3.4.8
    debian rbenv=1.1.2-1 ruby-diff-lcs=1.5.0-1 \
        ruby-rspec{,-core,-expectations,-mocks,-support}=3.12.0c0e1m1s0-1
}

build() {
    cp -r /tmp/debian/usr/lib/rbenv/libexec ~/.rbenv
    mkdir ~/.rbenv/bin && ln -s ../libexec/rbenv ~/.rbenv/bin
    rbenv global 3.4
    rbenv rehash
    gems=$(ruby -e 'puts Gem.user_dir')
    mkdir -p "$gems" && cp -rL /tmp/debian/usr/share/rubygems-integration/all/. "$gems"
    gem pristine rspec-core --only-executables --install-dir "$gems"
    project tally
    echo 'def tally(text) = text.split.tally' | put lib/tally.rb
    put test/test_tally.rb <<'EOF'
require "minitest/autorun"
require "tally"

class TestTally < Minitest::Test
  def test_counts = assert_equal({ "a" => 2 }, tally("a a"))
end
EOF
    put spec/tally_spec.rb <<'EOF'
require "tally"

RSpec.configure { |config| config.example_status_persistence_file_path = ".rspec_status" }
RSpec.describe("tally") { it("counts") { expect(tally("a a")).to eq("a" => 2) } }
EOF
    put Rakefile <<'EOF'
require "rake/testtask"
Rake::TestTask.new
EOF
    printf 'gem "rake"\ngem "rspec"\n' >Gemfile
    bundle lock --local
    commit .rspec_status
}

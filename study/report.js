// Browsers allow only so many videos at once, so a block holds its clips only while it is in view.
const watcher = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    const videos = [...target.querySelectorAll("video")];
    for (const video of videos) {
      if (isIntersecting) video.src = video.dataset.clip;
      else video.removeAttribute("src");
      video.load();
    }
    if (isIntersecting) playTogether(videos);
  }
}, { rootMargin: "200px" });

async function playTogether(videos) {
  await Promise.all(videos.map((video) => new Promise((ready) => {
    video.oncanplay = video.onerror = ready;
  })));
  if (matchMedia("(prefers-reduced-motion: reduce)").matches) return;
  await Promise.allSettled(videos.map((video) => video.play()));
}

document.querySelectorAll(".block").forEach((block) => watcher.observe(block));
